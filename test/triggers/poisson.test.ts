import t from 'tap';
import { runProfile } from '../../src/core/faults/trigger.ts';
import { Poisson } from '../../src/triggers/poisson.ts';
import { mark, virtualRun } from '../helpers/virtual.ts';

const runFor = (stopAt, trigger, seed = 1) =>
  virtualRun((root) => runProfile(root, [trigger]), { stopAt, seed });
const timesOf = ({ events }, ...types) =>
  events.filter(({ type }) => types.includes(type)).map(({ at }) => at);

t.test('the gaps are exponential around the mean', async (t) => {
  const times = timesOf(await runFor(20_000, Poisson(10, mark('a', 0))), 'applied');
  const gaps = times.slice(1).map((at, index) => at - times[index]);
  t.ok(Math.abs(times.length - 2000) < 150, `${times.length} ticks`);
  for (const gap of [1, 10, 30]) {
    const share = gaps.filter((each) => each > gap).length / gaps.length;
    t.ok(Math.abs(share - Math.exp(-gap / 10)) < 0.035, `${share} are over ${gap}s`);
  }
});

t.test('the seed alone decides the ticks, and those during the fault are skipped', async (t) => {
  const quick = timesOf(await runFor(500, Poisson(10, mark('a', 0))), 'applied');
  const slow = await runFor(500, Poisson(10, mark('a', 15)));
  t.same(timesOf(slow, 'applied', 'skip'), quick);
  const starts = timesOf(slow, 'applied');
  t.ok(starts.length < quick.length && starts.slice(1).every((at, index) => at - starts[index] >= 15));
  t.notSame(timesOf(await runFor(500, Poisson(10, mark('a', 0)), 2), 'applied'), quick);
});

t.test('bad input', async (t) => {
  t.throws(() => Poisson(0, () => {}), /meanPeriod: expected a duration above 0/);
  t.throws(() => Poisson(1), /fault: expected a fault/);
});
