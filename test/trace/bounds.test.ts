import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { registerRun } from '../../src/healing/control.ts';
import { readEvents } from '../../src/trace/read.ts';
import { TraceWriter } from '../../src/trace/write.ts';

const limits = { fileBytes: 1000, folderBytes: 5000, files: 8 };
const open = (folder, run) =>
  new TraceWriter({ folder, limits, header: { run, seed: 1, modules: [] }, warn: t.fail });

t.test('a long run keeps all its parts, each of which opens, and later goes as a whole', async (t) => {
  const folder = t.testdir({ traces: {}, runs: {} });
  const registration = registerRun(folder, 'endless', t.fail);
  const writer = open(folder, 'endless');
  for (let at = 0; at < 200; at++) writer.write({ at, path: '', type: 'start', name: 'fault' });
  writer.close();
  const files = () => readdirSync(join(folder, 'traces')).map((name) => join(folder, 'traces', name));
  for (const file of files())
    t.match(JSON.parse(readFileSync(file, 'utf8').split('\n')[0]), { run: 'endless', part: Number });
  t.match(readFileSync(writer.path, 'utf8'), /"at":199/);
  t.equal([...readEvents(writer.path, t.fail)].length, 200);
  registration.close();
  open(folder, 'next').close();
  t.ok(files().reduce((sum, file) => sum + statSync(file).size, 0) <= limits.folderBytes + 100);
  t.notMatch(files().join(), 'endless');
});

t.test("passing runs do not evict a failed run's trace", async (t) => {
  const folder = t.testdir({ traces: {} });
  for (const [run, status] of [1, 3, ...Array(40).fill(0)].entries()) {
    const writer = open(folder, `run${run}`);
    writer.write({ at: 0, path: '', type: 'finish', status });
    writer.close();
  }
  const names = readdirSync(join(folder, 'traces'));
  t.ok(names.length <= limits.files + 1);
  t.equal(names.filter((name) => /run[01].jsonl/.test(name)).length, 2);
});

t.test("many short runs stay within the limit, and a user's own file there is kept", async (t) => {
  const folder = t.testdir({ traces: {} });
  writeFileSync(join(folder, 'traces/keep.jsonl'), 'mine');
  for (let run = 0; run < 30; run++) open(folder, `run${run}`).close();
  const names = readdirSync(join(folder, 'traces'));
  t.ok(names.length <= limits.files + 1 && names.length > limits.files / 2);
  t.ok(names.includes('keep.jsonl'));
});

t.test('a trace replaces an earlier one or an empty file, and nothing else', async (t) => {
  const folder = t.testdir({ 'rules.yml': 'faults: []\n', empty: '' });
  const write = (name, run) =>
    new TraceWriter({
      folder,
      file: join(folder, name),
      header: { run, seed: 1, modules: [] },
      warn: t.fail,
    }).close();
  t.throws(() => write('rules.yml', 'first'), { name: 'InputError', message: /a file that is no trace/ });
  t.equal(readFileSync(join(folder, 'rules.yml'), 'utf8'), 'faults: []\n');
  for (const run of ['first', 'second']) write('empty', run);
  t.match(JSON.parse(readFileSync(join(folder, 'empty'), 'utf8')), { run: 'second' });
});
