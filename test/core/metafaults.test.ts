import fc from 'fast-check';
import t from 'tap';
import { and, not, or } from '../../src/core/faults/conditions.ts';
import { during } from '../../src/core/faults/during.ts';
import { blueprintOf } from '../../src/core/faults/fault.ts';
import { all, maybeFault, pickFault, sequence, when } from '../../src/core/faults/metafaults.ts';
import { runProfile } from '../../src/core/faults/trigger.ts';
import { randomStream } from '../../src/core/random.ts';
import { Periodic } from '../../src/triggers/periodic.ts';
import { mark, timeline, virtualRun } from '../helpers/virtual.ts';

const run = (fault, options = {}) => virtualRun((root) => root.run(fault), options);

/** A context as light as a message's. */
function light(seed = 1) {
  const ctx = { random: randomStream(seed, 'light'), record() {}, tookHold() {}, scope: {} };
  ctx.run = (fault) => (blueprintOf(fault)?.body ?? fault)(ctx);
  return ctx;
}

t.test('pickFault and maybeFault keep to their odds, within five standard deviations', async (t) => {
  const counts = [0, 0, 0, 0];
  const count = (index) => () => void counts[index]++;
  const fault = all(
    pickFault([
      [1, count(0)],
      [0, count(1)],
      [3, count(2)],
    ]),
    maybeFault(0.33, count(3)),
  );
  const ctx = light();
  for (let round = 0; round < 20_000; round++) fault(ctx);
  for (const [index, p] of [0.25, 0, 0.75, 0.33].entries()) {
    t.ok(
      Math.abs(counts[index] - 20_000 * p) <= 5 * Math.sqrt(20_000 * p * (1 - p)),
      `${counts[index]} for ${p}`,
    );
  }
});

t.test('on a light context they stay synchronous', async (t) => {
  const seen = [];
  const yes = () => true;
  const fault = when(
    and(yes, or(not(yes), yes)),
    sequence(
      () => seen.push(1),
      all(
        () => seen.push(2),
        () => seen.push(3),
      ),
    ),
  );
  t.equal(fault(light()), undefined);
  t.same(seen, [1, 2, 3]);
});

t.test('all ends the others when one fails, and gives that failure', async (t) => {
  const result = await run(all(mark('a', 60), sequence(mark('b', 1), mark('c', 1, 'apply'))));
  t.same(timeline(result), ['+a 0', '+b 0', '-b 1', '-a 1']);
  t.equal(result.error.message, 'c failed to apply');
});

t.test('a condition that returns a promise is refused', async (t) => {
  t.match((await run(when(async () => false, mark('a', 1)))).error.message, /returned a promise/);
});

t.test('bad arguments are refused when the fault is made', async (t) => {
  const fault = mark('a', 1);
  t.throws(() => pickFault([[-1, fault]]), /\[0\]\[0\]: expected a weight of 0 or more, got -1/);
  t.throws(() => pickFault([[Number.NaN, fault]]), /weight/);
  t.throws(
    () =>
      pickFault([
        [0, fault],
        [0, fault],
      ]),
    /at least one weight above 0/,
  );
  t.throws(() => pickFault([]), /an empty list/);
  t.throws(() => pickFault([[1, mark]]), /expected a fault/);
  t.throws(() => pickFault([fault]), /expected a pair/);
  t.throws(() => maybeFault(33, fault), /likelihood from 0 to 1, got 33/);
  t.throws(() => sequence([fault, fault]), /expected a fault/);
  t.throws(() => Periodic(0, fault), /period: expected a duration above 0/);
});

t.test('Periodic sleeps first, runs the fault to its end, and goes on after a failure', async (t) => {
  const profile = [Periodic(10, sequence(mark('a', 5), mark('b', 1, 'apply')))];
  const result = await virtualRun((root) => runProfile(root, profile), { stopAt: 42 });
  t.same(timeline(result), ['+a 10', '-a 15', '+a 25', '-a 30', '+a 40', '-a 42']);
  t.equal(result.failure, undefined);
});

t.test('a failed undo stops every trigger', async (t) => {
  const profile = [Periodic(1, mark('stuck', 5, 'revert')), Periodic(2, mark('b', 60))];
  const result = await virtualRun((root) => runProfile(root, profile));
  t.equal(result.endedAt, 6);
  t.match(result.failure.message, /stuck failed to revert/);
  t.equal(timeline(result).at(-1), '-b 6');
});

t.test(
  'the same seed makes the same decisions whatever the timing, and another seed makes others',
  async (t) => {
    const decisions = async (seed, durations) => {
      const trigger = (time) => Periodic(1, pickFault(['a', 'b', 'c'].map((name) => [1, mark(name, time)])));
      const { events } = await virtualRun((root) => runProfile(root, durations.map(trigger)), {
        seed,
        stopAt: 60,
      });
      const of = (index) =>
        events.filter(({ type, path }) => type === 'applied' && path.startsWith(`profile/${index}/`));
      return [0, 1].map((index) =>
        of(index)
          .slice(0, 15)
          .map(({ summary }) => summary)
          .join(''),
      );
    };
    const first = await decisions(7, [1, 2]);
    t.same(await decisions(7, [2.5, 0]), first);
    t.notSame(await decisions(8, [1, 2]), first);
    t.not(first[0], first[1], 'each trigger has its own stream');
  },
);

t.test('whatever the tree and whenever it is stopped, all that took hold has ended', async (t) => {
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 4 },
      fc
        .tuple(fc.nat(5), fc.constantFrom(undefined, undefined, undefined, 'apply', 'verify'))
        .map(([time, step]) => mark('m', time, step)),
      fc
        .tuple(fc.constantFrom(all, sequence, during), tie('tree'), tie('tree'))
        .map(([join, a, b]) => join(a, b)),
      fc.tuple(tie('tree'), tie('tree')).map(
        ([a, b]) =>
          () =>
            Promise.race([a(), b()]),
      ),
    ),
  }));
  const property = fc.asyncProperty(tree, fc.nat(12), async (fault, stopAt) => {
    const { events, endedAt } = await run(fault, { stopAt });
    const paths = (wanted) =>
      events
        .filter(({ type }) => type === wanted)
        .map(({ path }) => path)
        .sort()
        .join();
    return paths('applied') === paths('reverted') && paths('start') === paths('end') && endedAt <= stopAt;
  });
  await t.resolves(fc.assert(property, { seed: 1, numRuns: 300 }));
});
