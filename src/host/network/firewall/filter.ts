// Drops or refuses the chosen packets. A target's sockets are known by their ports, and those that it opens
// later by its cgroup: the kernel does not count an older socket as part of a cgroup that its process joins.

import type { Measures } from '../../../core/events.ts';
import type { Effect, EffectContext, Lapse, Plan, PrepareContext } from '../../../core/faults/effect.ts';
import { holdsPort, type Ports, showAddress } from '../../../input/addresses.ts';
import { requireTool, runTool } from '../../commands/tools.ts';
import {
  enter,
  leave,
  type Place,
  placeFor,
  requireInside,
  requireOccupied,
} from '../../resources/shared-cgroup.ts';
import { inspectNames, ownAddresses } from '../addresses.ts';
import { connectionTest, endsOf, openedPatterns, type Pattern, patternsFor, type Side } from '../flows.ts';
import { listSockets, type Socket } from '../sockets.ts';
import { accepting, neighbourDiscoveryRules } from '../ssh.ts';
import { type SelectedTraffic, selectTraffic, socketsAround } from '../traffic.ts';
import type { TrafficSelector } from '../traffic-selector.ts';
import {
  describeFirewall,
  type Firewall,
  type FirewallRule,
  firewalling,
  planFirewall,
  replaceFirewall,
} from './firewall.ts';
import { admitInbound, dropInbound, type InboundNotes, inspectInbound, planInbound } from './inbound.ts';

export interface Treatment {
  /** The start of the summary, such as `reset connections`. */
  verb: string;
  /** `reset` is for TCP alone. `refuse` answers only requests, which are packets to one of the `ports`. */
  answer: 'drop' | 'reset' | 'refuse';
}

export interface State extends Pick<SelectedTraffic, 'sides' | 'spared' | 'peers' | 'names'> {
  answer: Treatment['answer'];
  ports?: Ports[];
  duration: number;
  places: Place[];
  firewall: Firewall;
  arrivals: string[];
}

export interface Notes extends InboundNotes {
  connections: number;
}

type Context = EffectContext<State, Notes>;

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
  const { sides, spared, peers, names, patterns, matches, label, hits } = await selectTraffic(order, ctx);
  const places = matches.map((match) => placeFor(match));
  const plan = { answer, ports, duration, sides, spared, peers, names, places };
  const addresses = ownAddresses();
  const firewall = await planFirewall(ctx.id, rulesFor(plan, patterns, addresses), duration);
  const listeners = ports ? patternsFor({ peers, ports, addresses }) : [];
  const later = {
    places,
    duration,
    patterns: [...openedPatterns(peers, ports, addresses), ...listeners],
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
  for (const place of state.places) enter(place, ctx.id);
  await install(state, state.duration, ctx);
  await dropInbound(state.arrivals, ctx);
}

async function install(state: State, seconds: number, ctx: Context): Promise<void> {
  const { places, peers, ports, answer, spared } = state;
  // The sockets are listed again, or one opened since the plan would be in neither the list nor the cgroup.
  const addresses = ownAddresses();
  const patterns = patternsFor({ peers, ports, addresses, sockets: socketsAround(places) });
  await replaceFirewall(
    state.firewall,
    await planFirewall(ctx.id, rulesFor(state, patterns, addresses), seconds, state.firewall),
    seconds,
  );
  await firewalling.verify(state.firewall);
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
  ctx.note({ connections: (ctx.notes.connections ?? 0) + (await destroy(open, ctx.id)) });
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
    inspectNames(state.names, state.peers ?? [], (peers, remaining) =>
      install(Object.assign(state, { peers }), remaining, ctx),
    ),
    firewalling.inspect(state.firewall),
    inspectInbound(state.arrivals, ctx),
  ]);
  const lapses = found.filter((lapse) => lapse !== undefined);
  const mend = async (remaining: number): Promise<void> => {
    for (const lapse of lapses) await lapse.mend(remaining);
  };
  return lapses[0] && { reason: lapses[0].reason, mend };
}

async function revert({ firewall, places }: State, ctx: Context): Promise<Measures> {
  const packets = (await firewalling.revert(firewall)).packets + (await admitInbound(ctx));
  for (const place of places) await leave(place, ctx.id);
  const { connections } = ctx.notes;
  return connections ? { connections, ...(packets > 0 && { packets }) } : { packets };
}

function rulesFor(
  { answer, ports, sides, spared, peers, places }: Omit<State, 'firewall' | 'arrivals'>,
  patterns: Pattern[],
  addresses: string[],
): FirewallRule[] {
  const exempt = fromBothEnds(spared);
  const verdicts = (pattern: Pattern, side: Side, owner?: Place): FirewallRule[] => {
    const rule = { ...pattern, side, owner };
    if (answer === 'drop') return [{ ...rule, verdict: 'drop' }];
    if (answer === 'reset')
      return pattern.protocol === 'udp' ? [] : [{ ...rule, protocol: 'tcp', verdict: 'reset' }];
    const { port = 0 } = endsOf(pattern, side).destination;
    if (!ports?.some((each) => holdsPort(each, port))) return [];
    return [{ ...rule, verdict: pattern.protocol === 'tcp' ? 'reset' : 'reject' }];
  };
  const opened = openedPatterns(peers, ports, addresses);
  const owners = answer === 'refuse' && places.length === 0 ? [undefined] : places;
  return [
    // The resets themselves must get through.
    ...(answer === 'drop' ? neighbourDiscoveryRules() : accepting({ protocol: 'tcp', isReset: true })),
    ...exempt.flatMap(accepting),
    ...sides.flatMap((side) => [
      ...patterns.flatMap((pattern) => verdicts(pattern, side)),
      ...owners.flatMap((owner) => opened.flatMap((pattern) => verdicts(pattern, side, owner))),
    ]),
  ];
}

/** On loopback a packet passes both hooks, and one that is spared must pass both. */
function fromBothEnds(spared: Pattern[]): Pattern[] {
  return [
    ...spared,
    ...spared.map((each) => ({ ...each, loopback: true, local: each.remote, remote: each.local })),
  ];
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
