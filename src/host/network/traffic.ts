import type { Hit } from '../../core/events.ts';
import type { PrepareContext } from '../../core/faults/effect.ts';
import { plainAddress } from '../../input/addresses.ts';
import { nodePid } from '../node.ts';
import { type Identity, linkOf } from '../proc.ts';
import { findTargets, hitOf, labelsOf, type Match } from '../processes/find.ts';
import { ownAddresses, resolvePeers } from './addresses.ts';
import { requirePrivilege } from './firewall/firewall.ts';
import { type Choice, controlPattern, type Pattern, patternsFor, type Side } from './flows.ts';
import { listSockets, portsOf, socketsOf } from './sockets.ts';
import { lifelines, sshPorts } from './ssh.ts';
import type { TrafficSelector } from './traffic-selector.ts';

/** The packets that a network fault acts on. */
export interface SelectedTraffic {
  sides: Side[];
  patterns: Pattern[];
  /** These come first, and are left alone. */
  spared: Pattern[];
  peers?: string[];
  /** The peers as they were given. */
  names?: string[];
  matches: Match[];
  /** Such as `to and from 10.0.0.2 on port 2380`. */
  label: string;
  hits: Hit[];
}

export async function selectTraffic(
  { peers: names, ports, targets, direction = 'both', spareSsh = true }: TrafficSelector,
  ctx: Pick<PrepareContext, 'random' | 'draw' | 'spared'>,
): Promise<SelectedTraffic> {
  requirePrivilege();
  const peers = names && (await resolvePeers(names));
  const matches = targets ? await findTargets(targets, ctx) : [];
  for (const { label, leader } of matches) {
    if (linkOf(leader.pid, 'ns/net') === linkOf(nodePid(), 'ns/net')) continue;
    throw new Error(
      `${label} is in another namespace. Run gremlins there: nsenter --target ${leader.pid} --net gremlins ...`,
    );
  }
  const sockets = socketsAround(matches);
  const patterns = patternsFor({ peers, ports, sockets, addresses: ownAddresses() });

  const ssh = spareSsh ? await sshPorts() : [];
  const isSsh = ({ local, protocol }: Pattern): boolean =>
    protocol === 'tcp' && ssh.includes(local.port as number);
  if (ports?.every((port) => ssh.includes(port as number)) || (patterns.length > 0 && patterns.every(isSsh)))
    throw new Error(
      `this would hit SSH on port ${ssh.join(', ')}, which is spared. To hit it, add spareSsh: false`,
    );
  const paths = spareSsh ? lifelines(ctx.spared) : ctx.spared;
  const spared = [
    ...ssh.map((port): Pattern => ({ protocol: 'tcp', local: { port }, remote: {} })),
    ...paths.map((path) => controlPattern({ ...path, peer: plainAddress(path.peer) })),
  ];

  const whom = [
    labelsOf(matches),
    names && `${{ in: 'from', out: 'to', both: 'to and from' }[direction]} ${names.join(', ')}`,
  ];
  const label = [
    names ? '' : { in: 'coming in', out: 'going out', both: 'each way' }[direction],
    whom[0] && `for ${whom[0]}`,
    whom[1],
    ports && `on port ${ports.join(', ')}`,
  ]
    .filter(Boolean)
    .join(' ');
  const listening = ({ members }: Match): number[] =>
    portsOf(
      socketsOf(
        members.map(({ pid }) => pid),
        sockets?.own ?? [],
      ).filter(({ remote }) => !remote),
    );
  return {
    sides: direction === 'both' ? ['in', 'out'] : [direction],
    patterns,
    spared,
    peers,
    names,
    matches,
    label,
    hits: targets
      ? matches.map((match) => ({ ...hitOf(match), ports: listening(match) }))
      : (names ?? ['the network']).map((name) => ({
          label: name,
          ports: ports?.filter((port) => typeof port === 'number'),
        })),
  };
}

/** The targets' sockets as they are now, and those of everybody else. Undefined without targets. */
export function socketsAround(targets: readonly { members: Identity[] }[]): Choice['sockets'] {
  if (targets.length === 0) return undefined;
  const pids = targets.flatMap(({ members }) => members.map(({ pid }) => pid));
  const all = listSockets();
  const own = new Set(socketsOf(pids, all));
  return { own: [...own], others: all.filter((socket) => !own.has(socket)) };
}
