import fc from 'fast-check';
import t from 'tap';
import { faults } from '../../src/index.ts';
import { peersSchema } from '../../src/input/addresses.ts';
import {
  formatSize,
  percentSchema,
  rateSchema,
  shareSchema,
  sizeSchema,
} from '../../src/input/quantities.ts';

const rates = rateSchema('from 8kbit to 100gbit', 1000, 12.5e9);
const read = (schema, values) => values.map((value) => schema.safeParse(value).data);

t.test('amounts are read as people type them', async (t) => {
  t.same(read(sizeSchema, [5, '5', '5b', '2kB', ' 2 KiB ', '1.5G', '1gib']), [
    5,
    5,
    5,
    2000,
    2048,
    1.5e9,
    2 ** 30,
  ]);
  t.same(read(rates, ['1mbit', '1 Mbit/s', '8KBIT', '500kB/s', '1MiB/s', '1MB', 1000]), [
    125_000,
    125_000,
    1000,
    500_000,
    2 ** 20,
    1e6,
    1000,
  ]);
  t.same(read(percentSchema, [30, '30', '30 %', 0.5]), [30, 30, 30, 0.5]);
  t.same(read(shareSchema, ['80%', '1MB']), [{ percent: 80 }, { bytes: 1e6 }]);
  t.same(read(peersSchema, ['db', ['[fd00::1]', 'FD00:0::/64', '10.0.0.0/8']]), [
    ['db'],
    ['fd00::1', 'fd00::/64', '10.0.0.0/8'],
  ]);
});

t.test('what has two readings, or none, is refused', async (t) => {
  const refused = [
    [rates, [999, '999', '1mbps', '1Mb/s', '1bit', '1tbit']],
    [sizeSchema, [0, -1, Number.NaN, Infinity, '', 'GB', '1e9', '1 000', null]],
    [shareSchema, [80, '80', '0%', '101%']],
    [percentSchema, [0, 101, '30ms', true]],
    [peersSchema, [[], '10.0.1', '10.0.0.0/33', 'db/24', '-j ACCEPT', 'a b', 'fd00::/129']],
  ];
  for (const [schema, values] of refused)
    t.strictSame(
      read(schema, values),
      values.map(() => undefined),
    );
});

t.test('a formatted size reads back as itself, to three digits', async (t) => {
  const readsBack = (bytes) => Math.abs(sizeSchema.parse(formatSize(bytes)) / bytes - 1) < 0.006;
  t.doesNotThrow(() => fc.assert(fc.property(fc.integer({ min: 1, max: 1e14 }), readsBack), { seed: 1 }));
});

t.test('bad options are refused with the place, the expectation and what was given', async (t) => {
  const cases = [
    ['delayPackets', { delay: 50 }, /delay: expected a time with its unit.*got 50/],
    ['delayPackets', { delay: '5ms', jitter: '9ms' }, /jitter no longer than the delay/],
    ['losePackets', { percent: 5, port: 80 }, /unknown key 'port'. Did you mean ports/],
    ['losePackets', { percent: 5, direction: 'up' }, /direction: expected one of/],
    ['isolateDaemons', {}, /targets: expected a list of targets/],
    ['burnCpu', { cores: 0 }, /cores: expected a number of cores/],
    ['fillDisk', { path: '/x', percent: 5, leave: '1MB' }, /either percent or leave/],
    ['skewClock', { offset: '--5s' }, /offset: expected a time from 10ms/],
  ];
  for (const [name, options, message] of cases)
    t.throws(() => faults[name]({ duration: 1, ...options }), { name: 'InputError', message });
});
