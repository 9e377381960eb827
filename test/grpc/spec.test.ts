import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { validate } from '../../src/core/validate.ts';
import { protoCatalog } from '../../src/input/grpc/protos.ts';
import { endpointsSchema, settledSchema } from '../../src/input/grpc/spec.ts';
import { STATUS_NAMES } from '../../src/input/grpc/status.ts';

const endpoint = '/a.B/c';
const read = (...alterations) =>
  validate(
    'spec',
    endpointsSchema,
    alterations.map((each) => ({ endpoint, ...each })),
  );
const distinct = (percents) =>
  percents.map((queryPercent, index) => ({ delay: `${index + 1}ms`, queryPercent }));
const shares = (...percents) => read(...distinct(percents)).map(({ queryPercent }) => queryPercent);

t.test('alterations with no percentage share the remainder, and the last takes what is left', async (t) => {
  t.same(shares(undefined), [100]);
  t.same(shares(undefined, 0, undefined), [33, 33, 34]);
  t.same(shares(0, 0, '25'), [37, 38, 25]);
  t.same(shares(98, 0, 0), [98, 1, 1]);
  t.same(shares(...Array(100).fill(0)), Array(100).fill(1));
  t.throws(() => shares(99, 0, 0), /at least 2% of \/a.B\/c to be left.*got 1/);
  t.throws(() => shares(...Array(101).fill(0)), /at most 100 alterations of \/a.B\/c, got 101/);
  t.equal(
    read({ error: 'ABORTED' }, { endpoint: '/a.B/d', error: 'ABORTED' }).length,
    2,
    'each endpoint has its own 100',
  );
});

t.test('a list is refused just when it cannot fit, and else keeps its percentages on the wire', async (t) => {
  const lists = fc.array(fc.oneof(fc.constant(0), fc.integer({ min: 1, max: 60 })), {
    minLength: 1,
    maxLength: 12,
  });
  const property = fc.property(lists, (percents) => {
    if (percents.reduce((sum, each) => sum + (each || 1), 0) > 100) {
      return !endpointsSchema.safeParse(distinct(percents).map((each) => ({ endpoint, ...each }))).success;
    }
    const wire = JSON.stringify(read(...distinct(percents)));
    const given = settledSchema.parse(JSON.parse(wire)).map(({ queryPercent }) => queryPercent);
    const whole = !percents.includes(0) || given.reduce((sum, each) => sum + each) === 100;
    return (
      whole && percents.every((percent, index) => (percent ? given[index] === percent : given[index] >= 1))
    );
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 300 }));
});

t.test('identical alterations add up, however they are spelt', async (t) => {
  t.match(
    read(
      { error: 'canceled', queryPercent: 10 },
      { error: 'ABORTED', queryPercent: 5 },
      { error: ' CANCELLED' },
    ),
    [
      { error: 'CANCELLED', queryPercent: 95 },
      { error: 'ABORTED', queryPercent: 5 },
    ],
  );
  t.match(read({ override: '{ "b": 1, "a": 2 }', times: 1 }, { override: { a: 2, b: 1 }, times: 2 }), [
    { override: '{"a":2,"b":1}', queryPercent: 100, times: 3 },
  ]);
  t.equal(read({ error: 'ABORTED' }, { error: 'ABORTED', delay: '1s' }).length, 2);
  t.same(
    STATUS_NAMES.map((name) => read({ error: name.toLowerCase() })[0].error),
    STATUS_NAMES,
  );
});

t.test('each mistake is named', async (t) => {
  const cases = [
    [{}, /one of error, override and delay/],
    [{ error: 'ABORTED', override: '{}' }, /only one of error and override/],
    [{ error: 14 }, /Did you mean UNAVAILABLE/],
    [{ error: 'NotFound' }, /Did you mean NOT_FOUND/],
    [{ delay: 300 }, /delay: expected a time with its unit/],
    [{ delay: '0s' }, /above 0/],
    [{ override: '{text: 1}' }, /override: expected JSON/],
    [{ override: '{"id": 9007199254740993}' }, /past 2\^53 in quotes/],
    [{ error: 'OK', queryPercent: 0.5 }, /queryPercent: expected a whole percentage/],
    [{ error: 'OK', times: 0 }, /times: expected/],
    [{ error: 'OK', after: 'reply' }, /after: expected handler/],
    [{ error: 'OK', after: 'handler', afterMessages: 1 }, /only one of after and afterMessages/],
    [{ error: 'OK', counting: 'requests' }, /afterMessages beside counting/],
    [{ error: 'OK', when: { metadata: 'a' } }, /when: expected one of equals/],
    [{ error: 'OK', encoded: '' }, /unknown key 'encoded'/],
    ...['', '/a.B', '/a.B/', '/a/b/c', '/a.B/*', 7].map((wrong) => [
      { endpoint: wrong, error: 'OK' },
      /endpoint: expected a method's full name/,
    ]),
  ];
  for (const [alteration, message] of cases)
    t.throws(() => read(alteration), { name: 'InputError', message });
});

t.test('a .proto finds its imports above it, and does without those that only define options', async (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'protos-'));
  t.teardown(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, 'api/v1'), { recursive: true });
  writeFileSync(
    join(folder, 'api/types.proto'),
    'syntax = "proto3"; package api; message Item { string item_name = 1; }',
  );
  const load = (reply) => {
    const imports = ['api/types', 'google/api/annotations', 'google/protobuf/wrappers'].map(
      (name) => `import "${name}.proto";`,
    );
    const service = `service S { rpc get(Item) returns (${reply}) { option (google.api.http) = { get: "/" }; } }`;
    writeFileSync(
      join(folder, 'api/v1/s.proto'),
      ['\ufeffsyntax = "proto3"; package api;', ...imports, service].join('\r\n'),
    );
    return protoCatalog([join(folder, 'api/v1/s.proto')]).methods.get('/api.S/get');
  };
  for (const [reply, json] of [
    ['Item', '{"item_name":"a"}'],
    ['Item', '{"itemName":"a"}'],
    ['google.protobuf.StringValue', '"a"'],
  ]) {
    t.same(load(reply).encode(json), Buffer.from([10, 1, 97]));
  }
  t.throws(() => load('Missing'), { name: 'InputError', message: /s.proto: .*Missing/ });
  t.throws(() => load('?'), { name: 'InputError', message: /line 5/ });
});
