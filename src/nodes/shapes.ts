import { InputError } from '../core/errors.ts';
import { suggest } from '../core/suggest.ts';
import { show } from '../core/validate.ts';

// Each shape is a pure function of the node list, and goes by its order. Shuffle the list for a random one.

/** For each node, the nodes whose packets it drops. */
export type Partition = Record<string, string[]>;

/**
 * One node, by default the first, or a list of them that still hear each other, against the rest.
 * @example partitions.isolate(['a', 'b', 'c'], 'b')
 */
export function isolate(nodes: readonly string[], apart?: string | readonly string[]): Partition {
  const [inside, rest] = split('isolate', nodes, apart);
  return groups(nodes, [inside, rest]);
}

/** The first, smaller half against the second. @example partitions.halves(['a', 'b', 'c']) */
export function halves(nodes: readonly string[]): Partition {
  requireNodes('halves', nodes, 2);
  return isolate(nodes, nodes.slice(0, Math.floor(nodes.length / 2)));
}

/**
 * Two halves that do not hear each other, and between them one node, by default the middle one, that hears both.
 * @example partitions.bridge(['a', 'b', 'c'])
 */
export function bridge(nodes: readonly string[], between?: string): Partition {
  requireNodes('bridge', nodes, 3);
  const [, rest] = split('bridge', nodes, between ?? nodes[Math.floor(nodes.length / 2)]);
  const half = Math.floor(nodes.length / 2);
  return groups(nodes, [rest.slice(0, half), rest.slice(half)]);
}

/**
 * Every node hears a majority, and no two hear the same one: each hears its nearest neighbours on a ring.
 * @example partitions.majoritiesRing(['a', 'b', 'c', 'd', 'e'])
 */
export function majoritiesRing(nodes: readonly string[]): Partition {
  requireNodes('majoritiesRing', nodes, 4);
  const reach = Math.ceil(Math.floor(nodes.length / 2) / 2);
  return where(nodes, (to, from) => {
    const gap = Math.abs(to - from);
    return Math.min(gap, nodes.length - gap) > reach;
  });
}

/**
 * What `from` (by default the first node) sends to `to` (by default the rest) is lost. The way back stays open.
 * @example partitions.oneWay(['a', 'b', 'c'], 'a')
 */
export function oneWay(
  nodes: readonly string[],
  from?: string | readonly string[],
  to?: string | readonly string[],
): Partition {
  const [senders, rest] = split('oneWay', nodes, from);
  const deaf = new Set(to === undefined ? rest : known('oneWay', nodes, to));
  const muted = new Set(senders);
  return where(
    nodes,
    (receiver, sender) =>
      receiver !== sender && deaf.has(nodes[receiver] as string) && muted.has(nodes[sender] as string),
  );
}

/**
 * Two nodes hear each other if they share a group. A node that is in no group hears, and is heard by, all.
 * @example partitions.groups(['a', 'b', 'c'], [['a'], ['b', 'c']])
 */
export function groups(nodes: readonly string[], sides: readonly (readonly string[])[]): Partition {
  requireNodes('groups', nodes, 2);
  if (!Array.isArray(sides) || sides.length < 2 || !sides.every(Array.isArray)) {
    throw new InputError(
      `partitions.groups: expected two or more groups, such as [['n1'], ['n2', 'n3']], got ${show(sides)}`,
    );
  }
  const sets = sides.map((side) => new Set(known('groups', nodes, side)));
  const homes = nodes.map((node) => sets.filter((set) => set.has(node)));
  return where(nodes, (to, from) => {
    const [mine = [], theirs = []] = [homes[to], homes[from]];
    return mine.length > 0 && theirs.length > 0 && !mine.some((set) => set.has(nodes[from] as string));
  });
}

/**
 * Whether a packet from one node reaches another. A TCP connection needs both ways.
 * @example partitions.delivers(partitions.halves(['a', 'b', 'c']), 'a', 'b')
 */
export function delivers(partition: Partition, from: string, to: string): boolean {
  return !(Object.hasOwn(partition, to) && partition[to]?.includes(from));
}

function where(nodes: readonly string[], drops: (to: number, from: number) => boolean): Partition {
  return Object.fromEntries(nodes.map((node, to) => [node, nodes.filter((_, from) => drops(to, from))]));
}

function split(
  shape: string,
  nodes: readonly string[],
  chosen: string | readonly string[] | undefined,
): [string[], string[]] {
  requireNodes(shape, nodes, 2);
  const inside = new Set(known(shape, nodes, chosen ?? nodes.slice(0, 1)));
  return [[...inside], nodes.filter((node) => !inside.has(node))];
}

function known(shape: string, nodes: readonly string[], chosen: string | readonly string[]): string[] {
  const names = [chosen].flat();
  for (const name of names) {
    if (!nodes.includes(name))
      throw new InputError(
        `partitions.${shape}: there is no node ${show(name)}. ${suggest(`${name}`, nodes)}`,
      );
  }
  return names;
}

function requireNodes(shape: string, nodes: readonly string[], least: number): void {
  if (Array.isArray(nodes) && nodes.length >= least && new Set(nodes).size === nodes.length) return;
  throw new InputError(`partitions.${shape}: expected at least ${least} different nodes, got ${show(nodes)}`);
}
