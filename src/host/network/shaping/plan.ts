// Works out the devices and rules of a loss, a delay or a rate limit, and changes nothing.

import { attempt, SkipError } from '../../../core/errors.ts';
import type { Plan, PrepareContext } from '../../../core/faults/effect.ts';
import { requireTool } from '../../commands/tools.ts';
import { type Returned, readSetting, type Setting, settingsToBorrow } from '../../kernel-settings.ts';
import { nodePid } from '../../node.ts';
import { readProcFile } from '../../proc.ts';
import { placeFor } from '../../resources/shared-cgroup.ts';
import { inUserNamespace } from '../../self.ts';
import { ownAddresses } from '../addresses.ts';
import { listChains, socketMatch } from '../nftables.ts';
import { selectTraffic } from '../traffic.ts';
import type { TrafficSelector } from '../traffic-selector.ts';
import { type Devices, linkCommands, queueCommands } from './devices.ts';
import { checkLayout, layoutOf, listLinks } from './links.ts';
import { LAST_STAGE, nftScript, type Ruleset } from './nft-rules.ts';
import { requireTap } from './relay.ts';
import type { RelayOrder } from './relay-main.ts';
import { learnsConnections, type Selection, SLOTS, tagScript } from './tags.ts';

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

export interface State extends Devices {
  table: string;
  stage: number;
  scripts: Devices['scripts'] & { nft: string[]; tags?: string[] };
  slot?: number;
  /** Missing in a journal of version 0.1. */
  ruleset: Ruleset;
  names?: string[];
  settings: Setting[];
  drain: number;
}

export interface Notes extends Returned {
  diverting: boolean;
}

let lastSlot: number | undefined;

const FORWARDING = ['/proc/sys/net/ipv4/ip_forward', '/proc/sys/net/ipv6/conf/all/forwarding'];
const LONGEST_DRAIN = 2;
const RELAY_START = 60;
/** A diverted packet has lost its route. Without these, IPv4 takes one that returns to loopback for forged. */
const LOOPBACK_SETTINGS = ['route_localnet', 'accept_local'].map((name) => ({
  file: `/proc/sys/net/ipv4/conf/lo/${name}`,
  on: '1',
  off: '0',
}));

export async function prepare(
  { verb, loss, qdisc, relay, wait = 0, ...trafficSelector }: TrafficSelector & Treatment,
  ctx: PrepareContext<State, Notes>,
): Promise<Plan<State>> {
  const queued = loss === undefined;
  for (const tool of ['nft', 'ip', ...(queued ? ['tc'] : []), ...(relay ? ['socat'] : [])]) requireTool(tool);
  const { ports, duration } = trafficSelector;
  const mayBeTranslated = Boolean(trafficSelector.peers ?? ports);
  const [traffic, links, chains] = await Promise.all([
    selectTraffic(trafficSelector, ctx),
    listLinks(),
    mayBeTranslated && listChains(),
  ]);
  const { sides, patterns, peers, names } = traffic;
  const places = traffic.matches.map((match) => placeFor(match));
  const odd = places.find((place) => !socketMatch(place));
  if (odd)
    throw new Error(
      `nft cannot follow the connections of ${odd.label} here. Name its ports or peers instead`,
    );
  const legacy = ['ip', 'ip6'].map((ip) => readProcFile(nodePid(), `net/${ip}_tables_names`));
  const selection: Selection = {
    ...{ sides, patterns, peers, ports, places, spared: traffic.spared, addresses: ownAddresses() },
    translated: mayBeTranslated && /type nat |^nat$/m.test([chains, ...legacy].join('\n')),
    forwarded:
      sides.length === 2 && FORWARDING.some((file) => attempt(() => readSetting(file).trim()) === '1'),
  };
  const layout = layoutOf(links, selection, queued, ctx.id);
  await checkLayout(layout, selection, ctx.log);
  const { lanes, carriers, identity } = layout;
  const slot = learnsConnections(selection) || selection.forwarded ? freeSlot(ctx) : undefined;
  const table = `gremlins_${ctx.id}`;
  const taken = new Set(ctx.others(({ stage }) => stage));
  let stage = 1 + (Number.parseInt(ctx.id, 36) % LAST_STAGE);
  while (taken.has(stage)) stage = 1 + (stage % LAST_STAGE);

  const action = queued ? { stage, relayed: relay !== undefined } : { loss };
  const ruleset = {
    ...selection,
    spared: [...selection.spared, ...carriers],
    table,
    lanes,
    duration,
    slot,
    action,
  };
  const scripts = {
    ip: lanes.flatMap((diversion) => linkCommands(diversion, queued, relay !== undefined)),
    tc: queued ? lanes.flatMap((diversion) => queueCommands(diversion, qdisc?.(diversion.mtu))) : [],
    ...rulesOf(ruleset),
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
      slot,
      ruleset,
      names,
      identity,
      relay: relay && { ...relay, lifetime: duration + RELAY_START },
      settings: onLoopback ? settingsToBorrow(LOOPBACK_SETTINGS, ctx) : [],
      drain: Math.min(wait, LONGEST_DRAIN),
    },
    summary: `${verb} ${traffic.label}`,
    hits: traffic.hits,
    details: [
      ...(relay ? ['this kernel has no netem, so a relay holds the packets'] : []),
      ...Object.entries(scripts).flatMap(([tool, lines]) =>
        lines.map((line) => `${tool === 'tags' ? 'nft' : tool} ${line}`),
      ),
    ],
    duration,
    exclusive: slot === undefined ? [] : [`tag ${slot} of the packets`],
  };
}

export function rulesOf(ruleset: Ruleset): { nft: string[]; tags: string[] } {
  const { table, slot, duration } = ruleset;
  return {
    nft: nftScript(ruleset),
    tags: slot === undefined ? [] : tagScript(`inet ${table}`, ruleset, slot, duration),
  };
}

/** Faults that begin together choose before either is in the journal, so this process also takes its slots in turn. */
function freeSlot(ctx: PrepareContext<State, Notes>): number {
  const taken = ctx.others(({ slot }) => slot ?? []);
  lastSlot ??= Number.parseInt(ctx.id, 36);
  for (let tries = 0; tries < SLOTS; tries++)
    if (!taken.includes(++lastSlot % SLOTS)) return lastSlot % SLOTS;
  throw new SkipError(`${SLOTS} faults are following connections already, which is the most at once`);
}
