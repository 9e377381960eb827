import fc from 'fast-check';
import t from 'tap';
import { randomStream } from '../../src/core/random.ts';
import { pick } from '../../src/nodes/choice.ts';
import { bridge, delivers, groups, halves, isolate, majoritiesRing, oneWay } from '../../src/nodes/shapes.ts';

const nodeLists = (least) =>
  fc.uniqueArray(fc.stringMatching(/^n\w{1,3}$/), { minLength: least, maxLength: 25, size: 'max' });
const law = (title, least, holds) =>
  t.doesNotThrow(() => fc.assert(fc.property(nodeLists(least), holds), { seed: 1 }), title);
const heardBy = (partition, nodes, to) => nodes.filter((from) => delivers(partition, from, to));

law('all but oneWay are symmetric, cut something, and cut no node from itself', 4, (nodes) =>
  [isolate, halves, bridge, majoritiesRing].every((shape) => {
    const partition = shape(Object.freeze(nodes));
    const symmetric = nodes.every((a) =>
      nodes.every((b) => delivers(partition, a, b) === delivers(partition, b, a)),
    );
    return (
      symmetric && Object.values(partition).flat().length > 0 && nodes.every((a) => delivers(partition, a, a))
    );
  }),
);

law('halves differ by at most one node', 2, (nodes) => {
  const [small, large] = [nodes[0], nodes.at(-1)].map((node) => heardBy(halves(nodes), nodes, node).length);
  return small + large === nodes.length && [0, 1].includes(large - small);
});

law('exactly one node of a bridge hears all', 3, (nodes) => {
  return nodes.filter((node) => heardBy(bridge(nodes), nodes, node).length === nodes.length).length === 1;
});

law('on the ring each node hears a majority of its own', 4, (nodes) => {
  const views = nodes.map((node) => heardBy(majoritiesRing(nodes), nodes, node));
  return (
    views.every((view) => view.length > nodes.length / 2) && new Set(views.map(String)).size === nodes.length
  );
});

law('one-way loses only what the one node sends', 2, (nodes) =>
  nodes.every((from) =>
    nodes.every((to) => delivers(oneWay(nodes), from, to) === (from !== nodes[0] || from === to)),
  ),
);

law('a majority is the least that is over half, and a minority the rest', 3, (nodes) => {
  const [one, minority, majority, all] = ['one', 'minority', 'majority', 'all'].map(
    (quota) => new Set(pick(nodes, quota, randomStream(1, quota))).size,
  );
  return (
    one === 1 && all === nodes.length && majority === Math.floor(all / 2) + 1 && minority + majority === all
  );
});

const ABCD = ['a', 'b', 'c', 'd'];
t.same(
  groups(ABCD, [
    ['a', 'b'],
    ['b', 'c'],
  ]),
  { a: ['c'], b: [], c: ['a'], d: [] },
  'groups may overlap, and leave nodes out',
);
t.same(oneWay(ABCD, 'a', ['b']), { a: [], b: ['a'], c: [], d: [] });
t.same(bridge(ABCD, 'a'), { a: [], b: ['d'], c: ['d'], d: ['b', 'c'] });
t.throws(() => isolate(ABCD, 'e'), /partitions.isolate: there is no node 'e'/);
t.throws(() => majoritiesRing(['a', 'b', 'c']), /expected at least 4 different nodes/);
t.throws(() => halves(['a', 'a']), /different nodes/);
t.throws(() => groups(ABCD, ['a', 'b']), /expected two or more groups/);
