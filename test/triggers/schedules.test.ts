import fc from 'fast-check';
import t from 'tap';
import { period, rangeOf } from '../../src/core/duration.ts';
import { runProfile } from '../../src/core/faults/trigger.ts';
import { cluster, faults, triggers } from '../../src/index.ts';
import { limitOf } from '../../src/run/options.ts';
import { cronSchedule } from '../../src/triggers/cron.ts';
import { mark, timeline, virtualRun } from '../helpers/virtual.ts';

const realNow = Date.now;
t.afterEach(() => {
  Date.now = realNow;
});

async function runFrom(start, trigger, stopAt, seed = 1) {
  const body = (root) => {
    Date.now = () => Date.parse(`2027-${start}Z`) + root.clock.now() * 1000;
    return runProfile(root, [trigger]);
  };
  return timeline(await virtualRun(body, { stopAt, seed }));
}

await t.test('a window heals when it closes, also across a change of daylight saving time', async (t) => {
  const window = (span, options) => triggers.Window(span, [triggers.Periodic(1, mark('a', 99_999))], options);
  const timezone = 'Europe/Berlin';
  t.same(await runFrom('01-04T11:59:50', window('12:00:05-12:00:30', { timezone: 'UTC' }), 100), [
    '+a 16',
    '-a 40',
  ]);
  t.same(
    await runFrom('03-28T00:58:00', window('01:59-02:30', { timezone }), 200),
    ['+a 61', '-a 120'],
    'its end is left out',
  );
  t.same(
    await runFrom('10-31T00:59:00', window('02:59:30-03:00', { timezone }), 100),
    ['+a 31', '-a 60'],
    'the clock goes back',
  );
  const night = window('23:59:50-00:00:10', { timezone: 'UTC', days: 'fri-sat' });
  t.same(await runFrom('01-02T23:59:40', night, 60), ['+a 11', '-a 30'], "Saturday's night ends on Sunday");
  t.same(await runFrom('01-03T23:59:40', night, 60), []);
});

await t.test('a seed repeats the draws from a range, which lie within it', async (t) => {
  const draws = (seed) =>
    runFrom('01-04T12:00', triggers.Periodic('1s..3s', mark('a', '10s..20s')), 300, seed);
  const times = (await draws(1)).map((step) => Number(step.split(' ')[1]));
  const gaps = times.slice(0, -1).map((time, index) => time - (times[index - 1] ?? 0));
  t.ok(gaps.every((gap, index) => (index % 2 ? gap > 9.9 && gap < 20.1 : gap > 0.9 && gap < 3.1)));
  t.ok(new Set(gaps).size > 10);
  t.same(await draws(1), await draws(1));
  t.notSame(await draws(1), await draws(2));
  const law = fc.property(
    fc.integer({ min: 1, max: 1e6 }),
    fc.nat(1e6),
    (low, more) =>
      rangeOf(period)
        .parse(`${low}s .. ${low + more}`)
        .join() === `${low},${low + more}`,
  );
  t.doesNotThrow(() => fc.assert(law, { seed: 1 }));
});

await t.test('cron takes what crontabs and Kubernetes do', async (t) => {
  const ticks = (expression, count) => {
    const next = cronSchedule(expression, 'UTC', '');
    let at = Date.parse('2027-01-01T20:00Z');
    return Array.from({ length: count }, () => {
      at = next(at);
      return new Date(at).toISOString().slice(5, 16);
    }).join(' ');
  };
  t.equal(ticks('@every 1h30m', 2), '01-01T21:30 01-01T23:00');
  t.equal(ticks('0 22-2/2 * * *', 4), '01-01T22:00 01-02T00:00 01-02T02:00 01-02T22:00');
  t.equal(ticks('0 0 * * SAT-mon', 4), '01-02T00:00 01-03T00:00 01-04T00:00 01-09T00:00');
  t.equal(ticks('0 0 * * 5-7', 3), '01-02T00:00 01-03T00:00 01-08T00:00');
  t.equal(ticks('0 0 1 nov-feb,jul *', 3), '02-01T00:00 07-01T00:00 11-01T00:00');
  t.equal(ticks('1-3,2-4,*/30 * * * *', 5), '01-01T20:01 01-01T20:02 01-01T20:03 01-01T20:04 01-01T20:30');
  t.equal(ticks('0 0 */2 * 1', 3), '01-11T00:00 01-25T00:00 02-01T00:00', 'Mondays with an odd date');
  t.equal(ticks('0 0 2 * 1', 2), '01-02T00:00 01-04T00:00', 'with no star, either field');
  t.same(await runFrom('01-04T12:00', triggers.Cron('CRON_TZ=Europe/Berlin 1 13 * * *', mark('a', 1)), 99), [
    '+a 60',
    '-a 61',
  ]);
});

await t.test('--until is the next such time', async (t) => {
  const soon = new Date(Date.now() + 90_000).toTimeString().slice(0, 8);
  t.ok(Math.abs(limitOf({ until: soon }) - 90) < 5);
  t.ok(limitOf({ until: new Date(Date.now() - 5000).toTimeString().slice(0, 8) }) > 22 * 3600);
});

await t.test('bad input', async (t) => {
  const fault = mark('a', 1);
  const every = triggers.Periodic(1, fault);
  t.throws(
    () => faults.pauseDaemons(['db'], '5s..1s'),
    /duration: expected a range with its shorter end first/,
  );
  t.throws(() => faults.cutPeers({ peers: 'db', duration: '1s..50d' }), /at most 40d/);
  t.throws(() => triggers.Periodic('0..5s', fault), /above 0/);
  for (const span of ['22:00', '25:00-06:00', '06:00-06:00'])
    t.throws(() => triggers.Window(span, every), /two different times/);
  t.throws(() => triggers.Window('22:00-06:00', fault), /expected a trigger/);
  t.throws(() => triggers.Window('22:00-06:00', every, { days: ['someday'] }), /days of the week/);
  t.throws(() => triggers.Cron('TZ=UTC @daily', fault, { timezone: 'Asia/Tokyo' }), /Give one of them/);
  t.throws(() => limitOf({ until: '6pm' }), /--until: expected a time of day/);
  t.throws(
    () => cluster({ n1: 'http://n1:1', n2: 'http://n2:1' }).isolate('leader', 5),
    /give the cluster the option leader/,
  );
});
