import { join } from 'node:path';
import t from 'tap';
import { gremlins, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { readLines, runTest, writeTest } from '../helpers/system-test.ts';

enterLab();
const brief = ['--for', '1500ms', '--faults', 'none', '--no-shrink'];
const one = 'nodes: 1,';

await t.test('a client that hangs, throws or crashes harms no other', async (t) => {
  const client = `timeout: '300ms', rate: 200, open: (node, nodes) => ({ node, nodes }), close() { console.log('CLOSED'); },
    add({ node }, value) {
      if (value === 3) return new Promise(() => {});
      if (value === 4) throw new Error('broken');
      if (value === 5) throw workloads.rejected('read only');
      if (value === 6) setTimeout(() => { throw new Error('to nobody'); });
      if (value === 7) Promise.reject(new Error('unheard'));
      return ask(node, 'add/' + value);
    },`;
  const run = await runTest(writeTest({ client, fields: one }), brief);
  t.match(run, { exitCode: 0, stderr: /CLOSED/ });
  const history = readLines(join(run.out, 'history.jsonl'));
  const ends = [3, 4, 5].map((value) => history.findLast((each) => each.value === value));
  t.match(ends, [
    { type: 'info', error: 'no answer in 300ms' },
    { type: 'info', error: 'broken' },
    { type: 'fail', error: 'read only' },
  ]);
  t.same(
    history.filter(({ process, index }) => process === ends[0].process && index > ends[0].index),
    [],
    'a process ends with its info',
  );
});

await t.test('a pass is earned', async (t) => {
  const runs = await Promise.all([
    runTest(writeTest({ fields: one, client: "add() { throw new Error('access denied'); }," }), brief),
    runTest(
      writeTest({ fields: one, client: "recovery: '100ms', read() { throw new Error('too large'); }," }),
      brief,
    ),
    runTest(writeTest({ fields: `${one} faultDuration: '1m',` }), ['--for', '1500ms', '--faults', 'kill']),
    runTest(writeTest({ fields: `${one} profile: () => [],` }), ['--for', '1500ms']),
  ]);
  t.match(runs, [
    { exitCode: 125, json: { reason: /hardly got through: 0 of \d+ operations succeeded.*access denied/ } },
    { exitCode: 125, json: { reason: /no final read succeeded.*too large/ } },
    { exitCode: 125, json: { reason: /no fault of the kind kill took hold/ } },
    { exitCode: 125, json: { reason: /no fault of the test's profile took hold/ } },
  ]);
});

await t.test('a node that trails is given time to catch up', async (t) => {
  const top = 'const values = []; let reads = 0;';
  const client =
    'add: (_, value) => values.push(value), read: ({ node }) => node.index > 0 && reads++ < 4 ? values.slice(5) : values,';
  t.match(await runTest(writeTest({ top, client }), brief), { exitCode: 0 });
});

await t.test('a workload that is started again, as in a window, keeps one history', async (t) => {
  const history = join(scratch(), 'history.jsonl');
  const module = writeModule(`import { workloads } from 'gremlins-chaos';
    const store = new Set();
    const workload = workloads.set({ open() {}, rate: 500, history: '${history}', add: (_, value) => store.add(value), read: () => store });
    const at = (seconds) => new Date(Date.now() + 1000 * seconds).toISOString().slice(11, 19);
    const between = (from, to) => triggers.Window(at(from) + '-' + at(to), workload, { timezone: 'UTC' });
    export const profile = [between(-1, 3), between(4, 60), triggers.Periodic(0.1, () => {})];`);
  const { exitCode, stderr } = await gremlins(['-p', module, '--for', '5s']);
  t.same([exitCode, stderr.match(/is open/g).length], [0, 2]);
  const added = readLines(history).flatMap(({ type, f, value }) =>
    type === 'ok' && f === 'add' ? value : [],
  );
  t.equal(new Set(added).size, added.length, 'no value is used twice');
  t.equal((await gremlins(['check', history, '--model', 'set'])).exitCode, 0);
});

await t.test('each workload is a trigger, and tells a sound system from a broken one', async (t) => {
  const workloads = {
    set: 'add: (_, value) => sound || value % 9 ? store.set(value, value) : 0, read: () => store.keys(), recovery: 0.1',
    register: `read: (_, key) => store.get(key), write: (_, key, value) => sound || value % 3 ? store.set(key, String(value)) : 0,
      cas: (_, key, from, to) => store.get(key) === String(from) && Boolean(store.set(key, String(to)))`,
    listAppend: `async transact(_, steps) {
      const view = new Map(store);
      if (!sound) await new Promise((resolve) => setTimeout(resolve, 20));
      return steps.map(([f, key, value]) => {
        if (f === 'r') return [f, key, view.get(key)];
        for (const map of [view, store]) map.set(key, [...(map.get(key) ?? []), value]);
        return [f, key, value];
      });
    }`,
  };
  for (const [name, client] of Object.entries(workloads)) {
    const run = async (sound) => {
      const history = join(scratch(), 'history.jsonl');
      const module = writeModule(`import { workloads } from 'gremlins-chaos';
        const [store, sound] = [new Map(), ${sound}];
        export const profile = [workloads.${name}({ open() {}, rate: 500, history: '${history}', ${client} }), triggers.Periodic(0.1, () => {})];`);
      const result = await gremlins(['-p', module, '--for', '1s']);
      const model = name === 'listAppend' ? 'list-append' : name;
      return [result.exitCode, (await gremlins(['check', history, '--model', model])).exitCode];
    };
    t.same(
      await Promise.all([run(true), run(false)]),
      [
        [0, 0],
        [1, 1],
      ],
      name,
    );
  }
});
