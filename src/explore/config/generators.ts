import type { Random } from '../../core/random.ts';
import { bridge, halves, isolate, majoritiesRing, oneWay, type Partition } from '../../nodes/shapes.ts';
import type { Chosen } from '../../proxy/rules/message.ts';

export const GENERATORS = ['each-node', 'each-pair', 'each-partition', 'random-minority'] as const;
export type GeneratorName = (typeof GENERATORS)[number];

export interface Expansion extends Chosen {
  /** Whether a message is among those that this fault may act on. */
  covers(from: unknown, to: unknown): boolean;
}

/** The fewest nodes for which each generator gives anything. */
export const LEAST_NODES: Record<GeneratorName, number> = {
  'each-node': 1,
  'each-pair': 2,
  'each-partition': 2,
  'random-minority': 3,
};

/** What an entry of `faults` becomes in one iteration. */
export function expand(
  generator: GeneratorName | undefined,
  count: number,
  random: () => Random,
): Expansion[] {
  const ids = Array.from({ length: count }, (_, id) => id);
  const apart = (nodes: number[]): Expansion => ({
    nodes,
    sides: [nodes, ids.filter((id) => !nodes.includes(id))],
    covers: (from) => nodes.includes(from as number),
  });
  switch (generator) {
    case 'each-node':
      return ids.map((id) => apart([id]));
    case 'each-pair':
      return ids.flatMap((one) =>
        ids.slice(one + 1).map((other) => ({
          nodes: [one, other],
          sides: [[one], [other]],
          covers: (from, to) => (from === one && to === other) || (from === other && to === one),
        })),
      );
    case 'each-partition':
      return partitionsOf(ids.map(String)).map((cuts) => ({
        sides: asGroups(cuts) ?? cuts,
        covers: (from, to) => cuts[`${to}`]?.includes(`${from}`) ?? false,
      }));
    case 'random-minority': {
      const stream = random();
      const size = stream.integer(1, Math.floor((count - 1) / 2));
      return [
        apart(
          stream
            .shuffle(ids)
            .slice(0, size)
            .sort((a, b) => a - b),
        ),
      ];
    }
    default:
      return [{ covers: () => true }];
  }
}

/** Each shape, with each node in each of its places on a ring. */
function partitionsOf(names: string[]): Partition[] {
  const shapes = [
    isolate,
    halves,
    oneWay,
    ...(names.length > 2 ? [bridge] : []),
    ...(names.length > 3 ? [majoritiesRing] : []),
  ];
  const all = shapes.flatMap((shape) =>
    names.map((_, turn) => {
      const cuts = shape([...names.slice(turn), ...names.slice(0, turn)]);
      return Object.fromEntries(
        names.map((name) => [name, names.filter((other) => cuts[name]?.includes(other))]),
      );
    }),
  );
  return [...new Map(all.map((cuts) => [JSON.stringify(cuts), cuts])).values()];
}

/** The plainer way to write a partition whose sides are clean. */
function asGroups(cuts: Partition): number[][] | undefined {
  const names = Object.keys(cuts);
  const heard = names.map((name) => names.filter((other) => !cuts[name]?.includes(other)).map(Number));
  const groups = [...new Map(heard.map((group) => [`${group}`, group])).values()];
  return groups.flat().length === names.length ? groups : undefined;
}
