import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { TraceWriter } from '../../src/trace/write.ts';

const limits = { fileBytes: 1000, folderBytes: 5000, files: 8 };
const open = (folder, run) =>
  new TraceWriter({ folder, limits, header: { run, seed: 1, modules: [] }, warn: t.fail });

t.test('one endless run stays within the limit, in parts that each open', async (t) => {
  const folder = t.testdir({ traces: {} });
  const writer = open(folder, 'endless');
  for (let at = 0; at < 2000; at++) writer.write({ at, path: '', type: 'skip', reason: 'busy' });
  writer.close();
  const files = readdirSync(join(folder, 'traces')).map((name) => join(folder, 'traces', name));
  t.ok(files.reduce((sum, file) => sum + statSync(file).size, 0) <= limits.folderBytes + 100);
  for (const file of files)
    t.match(JSON.parse(readFileSync(file, 'utf8').split('\n')[0]), { run: 'endless', part: Number });
  t.match(readFileSync(writer.path, 'utf8'), /"at":1999/);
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
