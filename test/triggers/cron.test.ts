import fc from 'fast-check';
import t from 'tap';
import { runProfile } from '../../src/core/faults/trigger.ts';
import { Cron, cronSchedule } from '../../src/triggers/cron.ts';
import { mark, timeline, virtualRun } from '../helpers/virtual.ts';

const MINUTE = 60_000;
const realNow = Date.now;

function ticks(expression, zone, from, count) {
  const next = cronSchedule(expression, zone, 'seed');
  let at = Date.parse(`2027-${from}Z`);
  return Array.from({ length: count }, () => {
    at = next(at);
    return new Date(at).toISOString().slice(5, 16);
  }).join(' ');
}

/** Runs the trigger from noon on a virtual clock. `steps` sets the wall clock by so many seconds, at those times. */
function runCron(t, trigger, stopAt, steps = {}, seed = 1) {
  t.teardown(() => {
    Date.now = realNow;
  });
  return virtualRun(
    (root) => {
      const stepped = () =>
        Object.entries(steps).reduce((sum, [at, by]) => sum + (root.clock.now() >= at ? by : 0), 0);
      Date.now = () => Date.parse('2027-01-04T12:00Z') + (root.clock.now() + stepped()) * 1000;
      return runProfile(root, [trigger]);
    },
    { stopAt, seed },
  );
}
const skips = ({ events }) =>
  events.filter(({ type }) => type === 'skip').map(({ at, reason }) => `${at} ${reason}`);

t.test('daylight saving', async (t) => {
  const york = 'America/New_York';
  t.equal(
    ticks('30 2 * * *', york, '03-13T00:00', 3),
    '03-13T07:30 03-14T07:30 03-15T06:30',
    'a time left out',
  );
  t.equal(ticks('30 2 * * *', york, '03-14T07:10', 1), '03-14T07:30', 'also from just after the jump');
  t.equal(ticks('0,30 2 * * *', 'Europe/Berlin', '03-27T12:00', 3), '03-28T01:00 03-28T01:30 03-29T00:00');
  t.equal(ticks('30 1 * * *', york, '11-06T12:00', 2), '11-07T05:30 11-08T06:30', 'a time that comes twice');
  t.equal(ticks('30 1 * * *', york, '11-07T06:10', 1), '11-08T06:30', 'also from its second coming');
  t.equal(
    ticks('0 * * * *', york, '11-07T04:30', 3),
    '11-07T05:00 11-07T06:00 11-07T07:00',
    'hourly stays hourly',
  );
  t.equal(ticks('0 * * * *', york, '03-14T05:30', 3), '03-14T06:00 03-14T07:00 03-14T08:00');
  t.equal(
    ticks('0 0 * * *', 'America/Santiago', '09-04T12:00', 2),
    '09-05T04:00 09-06T03:00',
    'a jump at midnight',
  );
  t.equal(
    ticks('15 2 * * *', 'Australia/Lord_Howe', '10-02T00:00', 2),
    '10-02T15:45 10-03T15:15',
    'of half an hour',
  );
});

t.test(
  'around every change, a daily time ticks once a day and a quarter-hour every 15 minutes',
  async (t) => {
    const changes = fc.constantFrom(
      ['America/New_York', '03-14T07:00'],
      ['America/New_York', '11-07T06:00'],
      ['Europe/London', '03-28T01:00'],
      ['Europe/London', '10-31T01:00'],
      ['America/Santiago', '04-04T03:00'],
      ['America/Santiago', '09-05T04:00'],
      ['Australia/Lord_Howe', '04-03T15:00'],
      ['Australia/Lord_Howe', '10-02T15:30'],
    );
    const hours = fc.constantFrom(23, 0, 1, 2, 3);
    const law = fc.property(changes, hours, fc.nat(59), fc.nat(240), ([zone, day], hour, minute, shift) => {
      const change = Date.parse(`2027-${day}Z`);
      const daily = cronSchedule(`${minute} ${hour} * * *`, zone, '');
      const days = [daily(change - 48 * 60 * MINUTE)];
      while (days.length < 4) days.push(daily(days.at(-1)));
      const from = change + (shift - 120) * MINUTE;
      const quarter = cronSchedule('*/15 * * * *', zone, '')(from);
      return (
        days.slice(1).every((at, index) => Math.abs(at - days[index] - 1440 * MINUTE) <= 60 * MINUTE) &&
        daily(from) === days.find((at) => at > from) &&
        quarter === (Math.floor(from / (15 * MINUTE)) + 1) * 15 * MINUTE
      );
    });
    t.doesNotThrow(() => fc.assert(law, { seed: 1, numRuns: 300 }));
  },
);

t.test('a tick during its fault is skipped and traced', async (t) => {
  const run = await runCron(t, Cron('*/10 * * * * *', mark('a', 15)), 35);
  t.same(timeline(run), ['+a 10', '-a 25', '+a 30', '-a 35']);
  t.same(skips(run), ['20 mark is still running']);
});

t.test('the time zone counts', async (t) => {
  const run = await runCron(t, Cron('1 13 * * MON', mark('a', 1), { timezone: 'europe/berlin' }), 100);
  t.same(timeline(run), ['+a 60', '-a 61']);
});

t.test('nothing catches up after a stall, or repeats when the clock is set back', async (t) => {
  const everyTen = Cron('*/10 * * * * *', mark('a', 1));
  const starts = (run) => timeline(run).filter((step) => step[0] === '+');
  const stalled = await runCron(t, everyTen, 35, { 15: 3600 });
  t.same([starts(stalled), skips(stalled).length], [['+a 10', '+a 20', '+a 30'], 1]);
  t.same(starts(await runCron(t, everyTen, 45, { 15: -20 })), ['+a 10', '+a 40']);
  t.same(
    starts(await runCron(t, everyTen, 25, { 15: -86_400 })),
    ['+a 10', '+a 20'],
    'a day is not waited out',
  );
});

t.test('H follows the seed', async (t) => {
  const withSeed = async (seed) =>
    timeline(await runCron(t, Cron('H * * * * *', mark('a', 0)), 61, {}, seed));
  t.same(await withSeed(1), await withSeed(1));
  t.notSame(await withSeed(1), await withSeed(2));
});

t.test('bad input', async (t) => {
  const fault = () => {};
  for (const expression of ['', '5 * * *', 5])
    t.throws(() => Cron(expression, fault), /expected five fields/);
  t.throws(() => Cron('61 * * * *', fault), /'61 \* \* \* \*' is not a schedule: .*0-59/);
  t.throws(() => Cron('0 0 30 2 *', fault), /is not a schedule/);
  t.throws(() => Cron('@daily', fault, { timezone: 'Mars/Olympus' }), /timezone: expected a time zone/);
  t.throws(() => Cron('@daily', fault, { timeZone: 'UTC' }), /Did you mean timezone/);
});
