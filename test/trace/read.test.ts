import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { readEvents } from '../../src/trace/read.ts';
import { TraceWriter } from '../../src/trace/write.ts';
import { faultEvents, HEADER, jsonLines } from '../helpers/traces.ts';

const folder = t.testdir({ traces: {} });
const file = join(folder, 'trace.jsonl');
const events = faultEvents({ duration: 1, name: 'größe' });
const clean = jsonLines([HEADER, ...events]);

function read(text, warn = () => {}) {
  writeFileSync(file, text);
  return [...readEvents(file, warn)].map(({ event }) => event);
}

t.test('a trace torn at any byte after its header opens, with its whole lines', async (t) => {
  const bytes = Buffer.from(clean);
  for (let size = clean.indexOf('\n'); size < bytes.length; size += 3) {
    const whole = `${bytes.subarray(0, size + 1)}`.split('\n').length - 2;
    t.same(read(bytes.subarray(0, size)), events.slice(0, whole));
  }
  const warnings = [];
  read(clean.slice(0, -5), (message) => warnings.push(message));
  t.same(warnings, [`${file}:5: the last line is torn, and was left out`]);
});

t.test('a BOM, CRLF and blank lines change nothing', async (t) => {
  t.same(read(`\ufeff${clean.replaceAll('\n', '\r\n\r\n')}`), events);
});

t.test('any text survives, wherever the reads fall', async (t) => {
  const messages = fc.array(fc.string({ unit: 'binary', minLength: 1 }), { maxLength: 8 });
  const property = fc.property(messages, fc.integer({ min: 1, max: 9000 }), (texts, times) => {
    const logs = texts.map((text) => ({
      at: 0,
      path: '',
      type: 'log',
      level: 'info',
      message: text.repeat(times),
    }));
    return jsonLines(read(jsonLines([HEADER, ...logs]))) === jsonLines(logs);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 20 }));
});

t.test('what is no trace, too new or damaged gets an error with its line', async (t) => {
  const lines = clean.split('\n');
  for (const [text, message] of [
    ['', /:1: this is not a gremlins trace: the file is empty/],
    ['\n\nhello\n', /:3: this is not a gremlins trace.*'hello'/],
    ['null\n', /:1: this is not a gremlins trace/],
    [jsonLines([{ ...HEADER, version: 2 }]), /:1: this trace has version 2.*Upgrade/],
    [jsonLines([{ ...HEADER, seed: 'x' }]), /:1: the header is damaged: seed/],
    [lines.with(2, '{"at":').join('\n'), /:3: this line of the trace is damaged: expected JSON/],
    [lines.with(2, '42').join('\n'), /:3: this line of the trace is damaged/],
    [lines.with(2, '{"at":0,"path":"","type":"applied"}').join('\n'), /:3: .* damaged: summary/],
    ['x'.repeat(17 * 2 ** 20), /:1: this line is over 16 MiB/],
  ])
    t.throws(() => read(text), { name: 'InputError', message });
  t.throws(() => [...readEvents(join(folder, 'none'))], /no such file/);
  t.throws(() => [...readEvents(folder)], /not a regular file/);
});

t.test('the parts of a long run are read as one, from whichever is named', async (t) => {
  const limits = { fileBytes: 1000, folderBytes: 1e6, files: 100 };
  const writer = new TraceWriter({
    folder,
    limits,
    header: { run: 'long', seed: 1, modules: [] },
    warn: t.fail,
  });
  const times = [...Array(200).keys()];
  for (const at of times) writer.write({ at, path: '', type: 'skip', reason: 'busy' });
  writer.close();
  t.match(writer.path, /-1\d\.jsonl$/);
  t.same(
    [...readEvents(writer.path, t.fail)].map(({ event }) => event.at),
    times,
  );
});
