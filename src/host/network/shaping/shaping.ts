// Loss, delay and rate limits. The host's own devices and their qdiscs are never changed: an nftables hook
// diverts the chosen packets through a veth pair of the effect's own, which has the qdisc and hands them back.

import { existsSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { codeOf, messageOf } from '../../../core/errors.ts';
import type { Measures } from '../../../core/events.ts';
import type { Effect, EffectContext, Lapse, Plan, PrepareContext } from '../../../core/faults/effect.ts';
import { helperEnded, stopHelpers } from '../../commands/helpers.ts';
import { requireTool, retryOnce } from '../../commands/tools.ts';
import {
  giveBack,
  type Returned,
  type Setting,
  settingsToBorrow,
  turnOn,
  writeSetting,
} from '../../kernel-settings.ts';
import { nodePid } from '../../node.ts';
import { readProcFile } from '../../proc.ts';
import { requireAlive, type Serving, watched } from '../../processes/exits.ts';
import { inUserNamespace } from '../../self.ts';
import { ownAddresses } from '../addresses.ts';
import { requirePrivilege } from '../firewall/iptables.ts';
import { inspectTable, isIntact, readTable, runBatch } from '../nftables.ts';
import { isServed } from '../sockets.ts';
import { requireSockets, selectTraffic } from '../traffic.ts';
import type { TrafficSelector } from '../traffic-selector.ts';
import { chooseDiversions, listLinks } from './links.ts';
import { type Diversion, devicesOf, hookOf, LAST_STAGE, nftScript } from './nft-rules.ts';
import { requireTap, startRelay } from './relay.ts';
import type { RelayOrder } from './relay-main.ts';

/** What happens to the packets. */
export interface Treatment {
  /** The start of the summary, such as `lose 30% of packets`. */
  verb: string;
  /** A percentage. Without it the packets are queued. */
  loss?: number;
  /** tc's words for the queue of a diversion with this MTU. */
  qdisc?(mtu: number): string;
  relay?: Omit<RelayOrder, 'lifetime'>;
  /** The longest that a packet waits, in seconds. */
  wait?: number;
}

export interface State {
  table: string;
  stage: number;
  lanes: Diversion[];
  scripts: { ip: string[]; tc: string[]; nft: string[] };
  relay?: RelayOrder;
  settings: Setting[];
  drain: number;
  targets: Serving[];
}

export interface Notes extends Returned {
  diverting: boolean;
}

type Context = EffectContext<State, Notes>;

const LONGEST_DRAIN = 2;
const RELAY_START = 60;
/** A diverted packet has lost its route. Without these, IPv4 takes one that returns to loopback for forged. */
const LOOPBACK_SETTINGS = ['route_localnet', 'accept_local'].map((name) => ({
  file: `/proc/sys/net/ipv4/conf/lo/${name}`,
  on: '1',
  off: '0',
}));

/** Loses or queues packets. Its faults share one kind, so that they see each other's stages and settings. */
export const shaping: Effect<TrafficSelector & Treatment, State, Notes> = {
  kind: 'shape-traffic',
  namespaces: ['net'],
  prepare,
  apply,
  verify,
  inspect,
  watch,
  revert,
};

async function prepare(
  { verb, loss, qdisc, relay, wait = 0, ...trafficSelector }: TrafficSelector & Treatment,
  ctx: PrepareContext<State, Notes>,
): Promise<Plan<State>> {
  const queued = loss === undefined;
  for (const tool of ['nft', 'ip', ...(queued ? ['tc'] : []), ...(relay ? ['socat'] : [])]) requireTool(tool);
  const traffic = await selectTraffic(trafficSelector, ctx);
  requireSockets(traffic);
  const lanes = await chooseDiversions(traffic, queued, ctx);
  const table = `gremlins_${ctx.id}`;
  const taken = new Set(ctx.others(({ stage }) => stage));
  let stage = 1 + (Number.parseInt(ctx.id, 36) % LAST_STAGE);
  while (taken.has(stage)) stage = 1 + (stage % LAST_STAGE);

  const scripts = {
    ip: lanes.flatMap((diversion) => linkCommands(diversion, queued, relay !== undefined)),
    tc: queued ? lanes.flatMap((diversion) => queueCommands(diversion, qdisc?.(diversion.mtu))) : [],
    nft: nftScript({
      ...traffic,
      table,
      lanes,
      duration: trafficSelector.duration,
      addresses: trafficSelector.targets && ownAddresses(),
      action: queued ? { stage, relayed: relay !== undefined } : { loss },
    }),
  };
  const onLoopback = queued && lanes.some(({ device }) => device === 'lo');
  // nftables may not rewrite a frame there.
  if (onLoopback && inUserNamespace())
    throw new Error(
      'in a user namespace loopback can have no queue. Name the peers, or run gremlins with sudo',
    );
  if (relay) requireTap();
  return {
    state: {
      table,
      stage,
      lanes,
      scripts,
      relay: relay && { ...relay, lifetime: trafficSelector.duration + RELAY_START },
      settings: onLoopback ? settingsToBorrow(LOOPBACK_SETTINGS, ctx) : [],
      drain: Math.min(wait, LONGEST_DRAIN),
      targets: traffic.matches.map((match, index) => ({
        ...watched(match),
        ports: traffic.hits[index]?.ports ?? [],
      })),
    },
    summary: `${verb} ${traffic.label}`,
    hits: traffic.hits,
    details: [
      ...(relay ? ['this kernel has no netem, so a relay holds the packets'] : []),
      ...Object.entries(scripts).flatMap(([tool, lines]) => lines.map((line) => `${tool} ${line}`)),
    ],
    duration: trafficSelector.duration,
  };
}

async function apply({ lanes, scripts, relay, settings }: State, ctx: Context): Promise<void> {
  turnOn(settings);
  if (relay) {
    const started = await Promise.allSettled(
      lanes.map((diversion) => startRelay(devicesOf(diversion).tap, relay, ctx.id)),
    );
    for (const result of started) if (result.status === 'rejected') throw result.reason;
  }
  const isUp = (line: string): boolean => line.endsWith(' up');
  await runBatch(
    'ip',
    scripts.ip.filter((line) => !isUp(line)),
    ctx.id,
  );
  // Before they are up, or they would announce themselves on the real device.
  await keepFromIpv6(
    lanes.flatMap((diversion) => Object.values(devicesOf(diversion))),
    ctx.id,
  );
  await runBatch('ip', scripts.ip.filter(isUp), ctx.id);
  await runBatch('tc', scripts.tc, ctx.id);
  ctx.note({ diverting: true });
  await runBatch('nft', scripts.nft, ctx.id).catch((error: unknown) => {
    throw new Error(
      `${messageOf(error).split('\n')[0]}. This fault needs Linux 5.16 or later; see: gremlins doctor`,
    );
  });
}

async function verify({ table, scripts }: State): Promise<void> {
  if (await isIntact(`netdev ${table}`, scripts.nft)) return;
  throw new Error('the rules were not there when read back. Is another program rewriting the firewall?');
}

async function inspect({ table, scripts, targets }: State, ctx: Context): Promise<Lapse | undefined> {
  await requireAlive(targets, ctx, isServed);
  const devices = readProcFile(nodePid(), 'net/dev');
  const made = scripts.ip.flatMap((line) => line.match(/^link add (\S+)/)?.[1] ?? []);
  const lost = made.find((name) => !devices.includes(`${name}:`));
  if (lost) throw new Error(`another program removed the device ${lost}, so the fault no longer holds`);
  return inspectTable(`netdev ${table}`, scripts.nft, ctx.id);
}

/** The packets of a relay that dies are lost. */
async function watch(_state: State, ctx: Context): Promise<void> {
  throw new Error(`the relay died (${await helperEnded(ctx.id)}), so the delay was ended`);
}

async function revert(state: State, ctx: Context): Promise<Measures> {
  requirePrivilege();
  // Step by step, as two that revert at once may each lose the race for several of them.
  const packets = ctx.notes.diverting ? await retryOnce(() => removeTable(state, ctx)) : 0;
  await stopHelpers(ctx.id, 'SIGKILL');
  const present = async (): Promise<string[]> => (await listLinks()).map(({ ifname }) => ifname);
  const entries = state.lanes.map((diversion) => devicesOf(diversion).entry);
  for (const name of (await present()).filter((each) => entries.includes(each))) {
    await runBatch('ip', [`link delete ${name}`], ctx.id).catch(async (error: unknown) => {
      if ((await present()).includes(name)) throw error;
    });
  }
  giveBack(state.settings, ctx);
  return { packets };
}

async function removeTable({ table, drain }: State, ctx: Context): Promise<number> {
  const found = await readTable(`netdev ${table}`);
  if (!found) return 0;
  if (drain > 0) {
    // No more packets enter, and those that wait are delivered.
    await runBatch('nft', [`flush set netdev ${table} lease`], ctx.id);
    await setTimeout(drain * 1000);
  }
  await runBatch('nft', [`delete table netdev ${table}`], ctx.id);
  return found.packets;
}

async function keepFromIpv6(devices: string[], effect: string): Promise<void> {
  const present = devices.filter((name) => existsSync(`/proc/${nodePid()}/net/dev_snmp6/${name}`));
  try {
    for (const name of present) writeSetting(`/proc/sys/net/ipv6/conf/${name}/disable_ipv6`, '1');
  } catch (error) {
    // A container has /proc/sys read-only. There they can at least go without an address.
    if (codeOf(error) !== 'EROFS') throw error;
    await runBatch(
      'ip',
      present.map((name) => `link set ${name} addrgenmode none`),
      effect,
    );
  }
}

function linkCommands(diversion: Diversion, queued: boolean, relayed: boolean): string[] {
  const { entry, exit, tap } = devicesOf(diversion);
  if (!queued) return hookOf(diversion) === 'egress' ? [`link add ${entry} type veth peer name ${exit}`] : [];
  return [
    `link add ${entry} mtu 65535 type veth peer name ${exit} mtu 65535`,
    ...(relayed ? [`link set ${tap} txqueuelen 30000`] : []),
    // With the real device's address, the way out does not take arriving frames for another host's.
    `link set ${exit} address ${diversion.mac}`,
    ...[entry, exit, ...(relayed ? [tap] : [])].map((name) => `link set ${name} arp off up`),
  ];
}

function queueCommands(diversion: Diversion, qdisc: string | undefined): string[] {
  const { entry, exit } = devicesOf(diversion);
  return [
    ...(qdisc ? [`qdisc add dev ${entry} root ${qdisc}`] : []),
    // Only tc can make a packet arrive again. One that leaves goes back by nftables, as tc's would skip the hooks.
    ...(hookOf(diversion) === 'ingress'
      ? [
          `qdisc add dev ${exit} ingress`,
          `filter add dev ${exit} ingress u32 match u32 0 0 action mirred ingress redirect dev ${diversion.device}`,
        ]
      : []),
  ];
}
