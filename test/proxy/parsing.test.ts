import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { messages } from '../../src/index.ts';
import { compare } from '../../src/input/comparisons.ts';
import { inlineWords } from '../../src/proxy/protocols/resp/inline.ts';
import { skim } from '../../src/proxy/protocols/skim.ts';
import { Words } from '../../src/proxy/protocols/words.ts';
import { Fifo } from '../../src/proxy/transport/fifo.ts';
import { bytes, changed, load, read, set } from './translating.ts';

const holds = (t, property) => t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 200 }));
const blob = fc.uint8Array({ maxLength: 60 }).map((array) => Buffer.from(array));

t.test('startsWith and matches compare text, digits and the items of a list', async (t) => {
  const passing = (comparison) =>
    ['Order:1', 'order:2', 503, ['a', 'order:3'], null, undefined, {}].filter(compare(comparison));
  t.same(passing({ startsWith: 'order' }), ['order:2', ['a', 'order:3']]);
  t.same(passing({ startsWith: '5' }), [503]);
  t.same(passing({ matches: '(?i)^order:[12]' }), ['Order:1', 'order:2']);
  t.same(passing({ matches: /null|undefined|object|^5\d\d$/g }), [503]);
  t.throws(
    () => messages.field('key', { matches: '(' }),
    /matches: expected a regular expression \(unterminated group\)/,
  );
});

t.test('an answer is checked when its rule is made', async (t) => {
  t.throws(() => messages.respond(503), /expected an answer: \{ status, headers, body \} for http/);
  t.throws(() => messages.respond({ status: 99 }), /status from 200 to 599/);
  t.throws(() => messages.respond({ status: 503, header: {} }), /Did you mean headers/);
  t.throws(() => messages.respond({ code: 8006 }), /SQLSTATE .* in quotes, such as '08006', got 8006/);
  t.throws(() => messages.respond({ error: 'ERR a\r\n+OK' }), /an error on one line/);
});

t.test('skimming JSON keeps the short values at its top, whatever lies around them', async (t) => {
  const long = fc.string({ unit: fc.constantFrom('"', '\\', '{', ']', 'é') }).map((text) => text.repeat(200));
  const value = fc.oneof(fc.jsonValue({ maxDepth: 3 }), long);
  holds(
    t,
    fc.property(value, fc.string(), value, (before, type, after) => {
      const json = Buffer.from(JSON.stringify({ before, body: { type, after }, from: 1 }));
      const { body, from } = JSON.parse(skim(json, 2, false));
      assert.deepEqual([body.type, from], [type, 1]);
    }),
  );
  const large = `{"items":[${'{},'.repeat(1e5)}{"n":7}],"type":"batch"}\n`;
  const [{ type, fields }] = read(await load('jsonl'), large).messages;
  t.same([type, fields.items.at(-1)], ['batch', { n: 7 }]);
});

t.test('a word is never taken for another that was read before', async (t) => {
  const words = new Words((word) => word.toString('hex'));
  const short = fc.uint8Array({ maxLength: 3, max: 7 }).map((array) => Buffer.from(array));
  holds(
    t,
    fc.property(fc.array(fc.oneof(short, blob), { minLength: 50 }), (all) => {
      for (const word of all) {
        const source = bytes('..', word, '.');
        assert.equal(words.at(source, 2, 2 + word.length), word.toString('hex'));
        source.fill(0);
      }
    }),
  );
});

t.test('only a line of HTTP/1 starts a request', async (t) => {
  const http = await load('http');
  const first = (line) => read(http, `${line}\r\n\r\n`).messages[0]?.fields;
  t.match(first('M-SEARCH * HTTP/1.0'), { method: 'M-SEARCH', path: '*' });
  t.match(first('\r\nGET /a?b=c HTTP/1.1\nExpect:x'), { method: 'GET', path: '/a?b=c' });
  const others = [
    'GET',
    'GET HTTP/1.1',
    'GET  HTTP/1.1',
    ' / HTTP/1.1',
    'G(T / HTTP/1.1',
    'PRI * HTTP/2.0',
    'GET /',
    'GET /a b HTTP/1.1',
    'GET / http/1.1',
    'GET / HTTP/1.x',
  ];
  t.same(others.filter(first), []);
});

t.test('any bytes can be a word of an inline command', async (t) => {
  const quoted = (word) => `"${word.toString('hex').replace(/../g, '\\x$&')}"`;
  holds(
    t,
    fc.property(fc.array(blob, { maxLength: 4 }), (words) => {
      assert.deepEqual(
        inlineWords(bytes(`${words.map(quoted).join(' ')}\r\n`)).map((word) => Buffer.from(word)),
        words,
      );
    }),
  );
  t.same(inlineWords(bytes(`set  k"e y" 'it\\'s \\n' "a\\"\\n" ''\n`)), [
    'set',
    'ke y',
    "it's \\n",
    'a"\n',
    '',
  ]);
  for (const line of ['get "a\n', 'get "a"b\n']) t.throws(() => inlineWords(bytes(line)), /unbalanced/);
});

t.test("a replica's commands are found after any RDB file, in either form, however it is cut", async (t) => {
  const resp = await load('resp');
  const mark = '0123456789'.repeat(4);
  const forms = [
    (file) => bytes(`$${file.length}\r\n`, file),
    (file) => bytes(`$EOF:${mark}\r\n`, file, mark),
  ];
  const starts = [
    ['PSYNC ? -1\r\n', `\n\n+FULLRESYNC ${mark} 0\r\n\n`],
    ['SYNC\r\n', '\n'],
  ];
  holds(
    t,
    fc.property(
      blob,
      fc.constantFrom(...forms),
      fc.constantFrom(...starts),
      fc.array(fc.nat()),
      (file, form, [before, start], cuts) => {
        const input = bytes(start, form(file), '*1\r\n$4\r\nPING\r\n\n*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n');
        const {
          messages: found,
          problems,
          output,
        } = read(resp, input, { direction: 'downstream', before, cuts });
        assert.deepEqual(
          [found.slice(-2).map(({ type }) => type), problems, output],
          [['PING', 'DEL'], [], input],
        );
      },
    ),
  );
});

t.test('a change that would make HTTP invalid is refused', async (t) => {
  const http = await load('http');
  const request = 'POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi';
  for (const [values, problem] of [
    [{ method: 'HEAD' }, /cannot turn POST into HEAD/],
    [{ path: '/a HTTP/1.1\r\nx: y' }, /expected a path/],
    [{ 'headers.x': 'a\u010ay: b' }, /no line break/],
    [{ 'body.n': 1 }, /body is 'hi', which has no fields/],
    [{ query: 1 }, /cannot set query/],
  ])
    t.throws(() => changed(http, request, set(values)), problem);
});

t.test('a queue gives its items in order, through any growth and shrinking', async (t) => {
  holds(
    t,
    fc.property(fc.array(fc.integer({ min: -150, max: 200 })), (steps) => {
      const [queue, model] = [new Fifo(), []];
      for (const step of steps) {
        for (let count = 0; count < step; count++) queue.push(model[model.push(model.length + count) - 1]);
        for (let count = 0; count > step; count--) assert.equal(queue.shift(), model.shift());
        assert.deepEqual([queue.items, queue.first, queue.last], [model, model[0], model.at(-1)]);
      }
    }),
  );
});
