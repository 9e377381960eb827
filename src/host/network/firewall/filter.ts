// Drops or refuses the chosen packets. A target's sockets are known by their ports, and those that it opens
// later by its cgroup: the kernel does not count an older socket as part of a cgroup that its process joins.

import { relative } from 'node:path';
import type { Measures } from '../../../core/events.ts';
import type { Effect, EffectContext, Lapse, Plan, PrepareContext } from '../../../core/faults/effect.ts';
import { showAddress } from '../../../input/addresses.ts';
import { requireTool, retryOnce, runTool } from '../../commands/tools.ts';
import {
  enter,
  leave,
  type Place,
  placeFor,
  requireInside,
  requireOccupied,
} from '../../resources/shared-cgroup.ts';
import { ownAddresses } from '../addresses.ts';
import { connectionTest, endsOf, type Pattern, patternsFor, type Side } from '../flows.ts';
import { listSockets, type Socket } from '../sockets.ts';
import { neighbourDiscoveryRules } from '../ssh.ts';
import { type SelectedTraffic, selectTraffic, socketsAround } from '../traffic.ts';
import type { TrafficSelector } from '../traffic-selector.ts';
import { admitInbound, dropInbound, type InboundNotes, inspectInbound, planInbound } from './inbound.ts';
import {
  describeFirewall,
  type Firewall,
  type FirewallRule,
  firewalling,
  type Hook,
  planFirewall,
} from './iptables.ts';

export interface Treatment {
  /** The start of the summary, such as `reset connections`. */
  verb: string;
  /** `reset` is for TCP alone. `refuse` answers only requests, which are packets to one of the `ports`. */
  answer: 'drop' | 'reset' | 'refuse';
}

export interface State extends Pick<SelectedTraffic, 'sides' | 'spared' | 'peers'> {
  answer: Treatment['answer'];
  ports?: number[];
  duration: number;
  places: Place[];
  firewall: Firewall;
  arrivals: string[];
}

export interface Notes extends InboundNotes {
  connections: number;
}

type Context = EffectContext<State, Notes>;

const HOOKS: Record<Side, Hook> = { in: 'INPUT', out: 'OUTPUT' };
/** The rules as they were installed, which may name more sockets than the plan did. */
const applied = new WeakMap<State, Firewall>();
const RESET = 'REJECT --reject-with tcp-reset';

/** Drops or refuses packets, in the firewall. */
export const filtering: Effect<TrafficSelector & Treatment, State, Notes> = {
  kind: 'filter-traffic',
  namespaces: ['net', 'pid'],
  prepare,
  apply,
  verify,
  inspect,
  revert,
};

async function prepare(
  order: TrafficSelector & Treatment,
  ctx: PrepareContext<State, Notes>,
): Promise<Plan<State>> {
  const { verb, answer, ports, duration } = order;
  if (answer === 'reset') requireTool('ss');
  const { sides, spared, peers, patterns, matches, label, hits } = await selectTraffic(order, ctx);
  const places = matches.map((match) => placeFor(match));
  const plan = { answer, ports, duration, sides, spared, peers, places };
  const firewall = planFirewall(ctx.id, rulesFor(plan, patterns), duration);
  const listeners = ports ? patternsFor({ peers, ports, addresses: ownAddresses() }) : [];
  const later = {
    places,
    duration,
    patterns: [...openedPatterns(peers, ports), ...listeners],
    spared: fromBothEnds(spared),
  };
  const arrivals = answer === 'drop' && sides.includes('in') ? planInbound(later, ctx) : [];
  return {
    state: { ...plan, firewall, arrivals },
    summary: `${verb} ${label}`,
    hits,
    details: [
      ...places.flatMap(({ label, home, folder }) => (home ? [`move ${label} to ${folder}`] : [])),
      ...describeFirewall(firewall),
      ...arrivals.map((line) => `nft ${line}`),
    ],
    duration,
  };
}

async function apply(state: State, ctx: Context): Promise<void> {
  const { places, peers, ports, answer, spared } = state;
  for (const place of places) enter(place, ctx.id);
  // The sockets are listed again, or one opened since the plan would be in neither the list nor the cgroup.
  const pids = places.flatMap(({ members }) => members.map(({ pid }) => pid));
  const addresses = ownAddresses();
  const patterns = patternsFor({
    peers,
    ports,
    addresses,
    sockets: pids.length > 0 ? socketsAround(pids) : undefined,
  });
  const firewall = planFirewall(ctx.id, rulesFor(state, patterns), state.duration);
  await firewalling.apply(firewall);
  await firewalling.verify(firewall);
  applied.set(state, firewall);
  await dropInbound(state.arrivals, ctx);
  if (answer !== 'reset') return;

  // An idle connection sends nothing that a rule could answer.
  const among = (list: Pattern[]): ((socket: Socket) => boolean) => {
    const tests = list.map((pattern) => connectionTest(pattern, addresses));
    return (socket) => tests.some((test) => test(socket));
  };
  const [isChosen, isSpared] = [among(patterns), among(fromBothEnds(spared))];
  const open = listSockets().filter(
    (socket) => socket.protocol === 'tcp' && isChosen(socket) && !isSpared(socket),
  );
  ctx.note({ connections: await destroy(open, ctx.id) });
}

function verify({ places }: State): void {
  places.forEach(requireInside);
}

async function inspect(state: State, ctx: Context): Promise<Lapse | undefined> {
  await requireOccupied(
    state.places,
    ctx,
    () => 'A process that takes its place is hit on the same ports, but not on connections that it opens',
  );
  const found = await Promise.all([
    firewalling.inspect(applied.get(state) as Firewall),
    inspectInbound(state.arrivals, ctx),
  ]);
  const lapses = found.filter((lapse) => lapse !== undefined);
  const mend = async (remaining: number): Promise<void> => {
    for (const lapse of lapses) await lapse.mend(remaining);
  };
  return lapses[0] && { reason: lapses[0].reason, mend };
}

async function revert({ firewall, places }: State, ctx: Context): Promise<Measures> {
  const packets = (await firewalling.revert(firewall)).packets + (await retryOnce(() => admitInbound(ctx)));
  for (const place of places) await leave(place, ctx.id);
  const { connections } = ctx.notes;
  return connections ? { connections, ...(packets > 0 && { packets }) } : { packets };
}

function rulesFor(
  { answer, ports, sides, spared, peers, places }: Omit<State, 'firewall' | 'arrivals'>,
  patterns: Pattern[],
): FirewallRule[] {
  const exempt = fromBothEnds(spared);
  const verdicts = (pattern: Pattern, side: Side, more = ''): FirewallRule[] => {
    if (answer === 'drop') return [ruleFor(pattern, side, 'DROP', more)];
    if (answer === 'reset')
      return pattern.protocol === 'udp' ? [] : [ruleFor({ ...pattern, protocol: 'tcp' }, side, RESET, more)];
    if (!ports?.includes(endsOf(pattern, side).destination.port ?? 0)) return [];
    return [ruleFor(pattern, side, pattern.protocol === 'tcp' ? RESET : 'REJECT', more)];
  };
  const opened = openedPatterns(peers, ports);
  const owners = places.map(({ mount, folder }) => `-m cgroup --path ${quoted(relative(mount, folder))}`);
  if (answer === 'refuse' && places.length === 0) owners.push('');
  return [
    ...(answer === 'drop' ? neighbourDiscoveryRules() : []),
    ...sides.flatMap((side): FirewallRule[] => [
      ...exempt.map((pattern) => ruleFor(pattern, side, 'RETURN')),
      // The resets themselves must get through.
      ...(answer === 'drop'
        ? []
        : [{ hook: HOOKS[side], match: '-p tcp --tcp-flags RST RST', verdict: 'RETURN' } as const]),
      ...patterns.flatMap((pattern) => verdicts(pattern, side)),
      ...owners.flatMap((owner) => opened.flatMap((pattern) => verdicts(pattern, side, owner))),
    ]),
  ];
}

/** A connection that a process here opens has its far port, also on loopback. */
function openedPatterns(peers: string[] | undefined, ports: number[] | undefined): Pattern[] {
  return patternsFor({ peers, addresses: ownAddresses() }).flatMap((base): Pattern[] => {
    const anywhere = { ...base, loopback: peers && base.loopback };
    if (!ports) return [anywhere];
    return ports.flatMap((port) =>
      (['tcp', 'udp'] as const).map((protocol) => ({
        ...anywhere,
        protocol,
        remote: { ...base.remote, port },
      })),
    );
  });
}

/** On loopback a packet passes both hooks, and one that is spared must pass both. */
function fromBothEnds(spared: Pattern[]): Pattern[] {
  return [
    ...spared,
    ...spared.map((each) => ({ ...each, loopback: true, local: each.remote, remote: each.local })),
  ];
}

function ruleFor(pattern: Pattern, side: Side, verdict: FirewallRule['verdict'], more = ''): FirewallRule {
  const { loopback, family, protocol } = pattern;
  const { source, destination } = endsOf(pattern, side);
  const parts = [
    loopback !== undefined && `${loopback ? '' : '! '}-${side[0]} lo`,
    source.address && `-s ${source.address}`,
    destination.address && `-d ${destination.address}`,
    protocol && `-p ${protocol}`,
    source.port && `--sport ${source.port}`,
    destination.port && `--dport ${destination.port}`,
    more,
  ];
  return { hook: HOOKS[side], family, match: parts.filter(Boolean).join(' '), verdict };
}

/** Whoever made a cgroup chose its name. The kernel allows no line break in one. */
function quoted(path: string): string {
  return `"${path.replace(/["\\]/g, '\\$&')}"`;
}

/** Returns how many the kernel ended. One built without INET_DIAG_DESTROY ends none, and leaves it to the rules. */
async function destroy(connections: Socket[], effect: string): Promise<number> {
  const at = ({ address, port }: Pick<Socket, 'address' | 'port'>): string =>
    showAddress({ host: address, port });
  let ended = 0;
  for (let first = 0; first < connections.length; first += 200) {
    const filter = connections
      .slice(first, first + 200)
      .map(({ remote, ...local }) => `( src ${at(local)} and dst ${at(remote ?? local)} )`);
    const output = await runTool(['ss', '--kill', '--tcp', '--numeric', '--no-header', filter.join(' or ')], {
      effect,
    });
    ended += output.split('\n').filter(Boolean).length;
  }
  return ended;
}
