import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import * as z from 'zod';
import { options } from '../../src/core/validate.ts';
import { parseJson, writeJson } from '../../src/input/json.ts';
import { byteSize } from '../../src/input/quantities.ts';
import { parseSource, readSource } from '../../src/input/read.ts';
import { whole } from '../../src/input/values.ts';
import { vocabulary } from '../../src/input/vocabulary.ts';

const readConfig = (file, schema) => readSource(file).parse(schema);
const schema = options({ items: z.array(options({ size: whole('a size', 1, 9) })) });
const parse = (text) => parseSource(text, 'f.yml').parse(schema);

t.test('a file reads the same however it was saved', async (t) => {
  const files = {
    plain: 'items:\n  - size: 2\n',
    windows: '\ufeffitems:\r\n\r\n  - size: "2"\r\n',
    mac: '# a comment\ritems:\r  - size: 2\r',
    marked: '---\n# a comment\nitems: [{ <<: &base { size: 2 } }]\n---\n',
    json: '{\n\t"items": [{"size": 2}]\n}',
  };
  const folder = t.testdir({ ...files, wide: Buffer.from('\ufeffitems: []', 'utf16le') });
  for (const name of Object.keys(files))
    t.same(readConfig(`${folder}/${name}`, schema), { items: [{ size: 2 }] }, name);
  t.throws(() => readConfig(`${folder}/wide`, schema), /is not UTF-8 text/);
  t.throws(() => readConfig(`${folder}/none`, schema), /there is no such file/);
  t.throws(() => readConfig(folder, schema), /it is not a file/);
});

t.test('an error has the line and the key', async (t) => {
  for (const [text, message] of [
    ['items:\n  - size: 2\n  - size: 20\n', 'f.yml:3: items[1].size: expected a size from 1 to 9, got 20'],
    ['items:\n  - size: 2\n    sise: 1\n', "f.yml:3: items[0]: unknown key 'sise'. Did you mean size?"],
    ['\nitems:\n  - {}\n', 'f.yml:3: items[0].size: expected a size from 1 to 9, got nothing'],
    ['items: []\nitems: []\n', /^f.yml:2: not valid YAML or JSON: Map keys must be unique/],
    ['items:\n\t- size: 2\n', /^f.yml:2: .*Tabs/],
    ['items: []\n---\nitems: []\n', /^f.yml:2: expected one YAML document/],
    ['items:\u00a0a\nb: 1\n', /non-breaking spaces/],
    ['# nothing\n', 'f.yml:1: the file is empty'],
  ])
    t.throws(() => parse(text), { name: 'InputError', message });
});

t.test('input past the limits is refused', async (t) => {
  t.throws(() => parse('['.repeat(1e6)), /nested deeper than the limit of 64/);
  t.throws(() => parse(' '.repeat(5e6)), /larger than the limit of 4 MiB/);
  t.throws(() => parse('items: &a [*a]'), /aliases cannot be resolved/);
  const laughs = Array.from(
    { length: 30 },
    (_, level) => `k${level + 1}: &k${level + 1} [*k${level}, *k${level}]`,
  );
  t.throws(() => parse(['k0: &k0 [a]', ...laughs].join('\n')), /aliases cannot be resolved/);
});

t.test('sizes', async (t) => {
  t.same(
    [7, '7', '2KB', '2 kib', '1.5M'].map((size) => byteSize.parse(size)),
    [7, 7, 2000, 2048, 1.5e6],
  );
  for (const size of [-1, '2 bits', '', null]) t.notOk(byteSize.safeParse(size).success);
});

t.test('conditions mean what their logic says', async (t) => {
  const { schema: condition, compile } = vocabulary({ subjects: { field: (name) => (ctx) => ctx[name] } });
  const small = fc.nat(3);
  const COMPARISONS = {
    equals: (a, b) => a === b,
    above: (a, b) => a > b,
    below: (a, b) => a < b,
    atLeast: (a, b) => a >= b,
    atMost: (a, b) => a <= b,
  };
  const { tree } = fc.letrec((tie) => {
    const some = fc.array(tie('tree'), { minLength: 1, maxLength: 3 });
    return {
      tree: fc.oneof(
        { maxDepth: 4 },
        fc
          .tuple(fc.constantFrom('a', 'b'), fc.constantFrom(...Object.keys(COMPARISONS)), small, fc.boolean())
          .map(([field, key, value, quoted]) => ({
            data: { field, [key]: quoted ? `${value}` : value },
            truth: (ctx) => COMPARISONS[key](ctx[field], value),
          })),
        some.map((all) => ({
          data: { and: all.map(({ data }) => data) },
          truth: (ctx) => all.every(({ truth }) => truth(ctx)),
        })),
        some.map((all) => ({
          data: { or: all.map(({ data }) => data) },
          truth: (ctx) => all.some(({ truth }) => truth(ctx)),
        })),
        tie('tree').map(({ data, truth }) => ({ data: { not: data }, truth: (ctx) => !truth(ctx) })),
      ),
    };
  });
  const agrees = ({ data, truth }, ctx) => compile(condition.parse(data))(ctx) === truth(ctx);
  t.doesNotThrow(() =>
    fc.assert(fc.property(tree, fc.record({ a: small, b: small }), agrees), { seed: 1, numRuns: 300 }),
  );
  const holds = (data, a) => compile(condition.parse({ field: 'a', ...data }))({ a });
  t.same(
    [
      holds({ in: [1, 2] }, '2'),
      holds({ contains: 'b' }, 'abc'),
      holds({ contains: 1 }, [1]),
      holds({ equals: { x: 1 } }, { x: 1 }),
    ],
    [true, true, true, true],
  );
  t.same(
    [
      holds({ equals: 'undefined' }),
      holds({ below: 1 }, ''),
      holds({ below: 1 }, null),
      holds({ equals: null }),
    ],
    [false, false, false, false],
  );
  for (const data of [{}, { field: 'a' }, { equals: 1 }, { and: [] }])
    t.notOk(condition.safeParse(data).success);
});

t.test('a file is read as it was written, or refused', async (t) => {
  const read = (text) => parseSource(text, 'f.yml').data;
  t.strictSame(read('a: 10276657743932975437\nb: -5\nc: 0x10\nd: 1.5'), {
    a: 10276657743932975437n,
    b: -5,
    c: 16,
    d: 1.5,
  });
  t.throws(
    () => read('a: 1\nb: {v:2}'),
    /^f.yml:2: v:2 is read as one word. Put a space after the colon: v: 2/,
  );
  t.throws(() => read('1: a\n"1": b'), /^f.yml:2: .* 1 is given twice/);
  t.equal(
    read(`base: &base { size: 2 }\nitems:\n${'  - { <<: *base, other: *base }\n'.repeat(1000)}`).items.length,
    1000,
  );
  t.throws(
    () => read(Array.from({ length: 60_000 }, (_, key) => `k${key}: 1`).join('\n')),
    /more keys than the limit of 50000/,
  );
  const roundTrips = (value) =>
    isDeepStrictEqual(read(`a: ${JSON.stringify(value)}`).a, JSON.parse(JSON.stringify(value)));
  const small = fc.jsonValue().filter((value) => !/\d{16}|"<<"/.test(JSON.stringify(value)));
  t.doesNotThrow(() => fc.assert(fc.property(small, roundTrips), { seed: 1, numRuns: 300 }));
});

t.test('64-bit numbers are compared and written exactly', async (t) => {
  const { schema: condition, compile } = vocabulary({ subjects: { field: (name) => (ctx) => ctx[name] } });
  const holds = (text, json) =>
    compile(parseSource(`{ field: id, ${text} }`, 'f').parse(condition))(parseJson(json));
  for (const [text, answers] of Object.entries({
    'equals: 9007199254740993': [false, true],
    'in: ["9007199254740993"]': [false, true],
    'above: 9007199254740992': [false, true],
    'below: 9007199254740993': [true, false],
  }))
    t.same(
      ['{"id":9007199254740992}', '{"id":9007199254740993}'].map((json) => holds(text, json)),
      answers,
      text,
    );
  const original = '{"id":1,"price":1.0,"list":[1e3,0.10]}';
  t.equal(
    writeJson({ ...parseJson(original), id: 2n ** 63n }, original),
    '{"id":9223372036854775808,"price":1.0,"list":[1e3,0.10]}',
  );
});
