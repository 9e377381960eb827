import fc from 'fast-check';
import t from 'tap';
import { systemClock } from '../../src/core/clock.ts';
import { delay, duration, formatDuration } from '../../src/core/duration.ts';
import { randomStream } from '../../src/core/random.ts';
import { validate } from '../../src/core/validate.ts';

t.test('durations as people type them', async (t) => {
  const cases = {
    '250ms': 0.25,
    '5m': 300,
    '30d': 2_592_000,
    '1h30m': 5400,
    ' 2 S ': 2,
    '1.5': 1.5,
    '.5s': 0.5,
    0: 0,
  };
  for (const [text, seconds] of Object.entries(cases)) t.equal(duration.parse(text), seconds, text);
});

t.test('anything else is refused with what was expected and given', async (t) => {
  for (const value of [
    -1,
    '-1s',
    '',
    'soon',
    '5 minutes',
    '5m5',
    '1e3',
    Number.NaN,
    Infinity,
    '366d',
    null,
    true,
    [5],
  ]) {
    t.throws(() => validate('--for', duration, value), /^--for: expected a duration .* got /);
  }
  for (const value of [50, '50']) t.throws(() => validate('delay', delay, value), /with its unit/);
});

t.test('what is printed reads back as about the same time', async (t) => {
  const property = fc.property(fc.double({ min: 0, max: 3e7, noNaN: true }), (seconds) => {
    const error = Math.abs(duration.parse(formatDuration(seconds)) - seconds);
    return error <= Math.max(0.0005, seconds * 0.05);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1 }));
});

t.test('a sleep too long for one timer does not end at once', async (t) => {
  await t.rejects(systemClock.sleep(30 * 86_400, AbortSignal.timeout(30)), { name: 'TimeoutError' });
});

t.test('a recorded seed keeps its meaning', async (t) => {
  const random = randomStream(42, 'profile/0/pick');
  t.same([random.integer(0, 999), random.integer(0, 999), random.integer(0, 999)], [504, 916, 868]);
});
