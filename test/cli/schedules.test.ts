import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fault, gremlins, readTrace, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { isRunning, start } from '../helpers/processes.ts';

enterLab();
const pid = start(t, ['sleep', '600']);
const held = (result) => readTrace(result).events.find(({ type }) => type === 'applied').duration;

await t.test('a replay uses the duration that was recorded, not the seed', async (t) => {
  const trace = join(scratch(), 'trace.jsonl');
  const drawn = held(await gremlins([...fault('pauseDaemons', [{ pid }], '10ms..300ms'), '--trace', trace]));
  t.ok(drawn >= 0.01 && drawn <= 0.3);
  writeFileSync(trace, readFileSync(trace, 'utf8').replace(/"seed":\d+/, '"seed":5'));
  t.equal(held(await gremlins(['replay', trace])), drawn);
});

await t.test('--fail-fast stops at the first failure, and heals the rest', async (t) => {
  const module = writeModule(`export const profile = [
    triggers.Periodic(0.01, faults.pauseDaemons([{ pid: ${pid} }], 600)),
    triggers.Periodic(0.5, function broken() { throw new Error('no'); }),
  ];`);
  t.match(await gremlins(['-p', module, '--fail-fast']), {
    exitCode: 1,
    stdout: /, 1 failed.*failed: broken: no\n/s,
  });
  t.ok(isRunning(pid));
});

await t.test('--until ends a profile at that time, and takes no --for beside it', async (t) => {
  const profile = ['-p', `triggers.Periodic(0.01, faults.pauseDaemons([{ pid: ${pid} }], 600))`];
  const end = new Date(Math.ceil(Date.now() / 1000) * 1000 + 6000);
  t.match(await gremlins([...profile, '--until', end.toTimeString().slice(0, 8)]), { exitCode: 0 });
  t.ok(Date.now() >= end);
  t.match(await gremlins([...profile, '--until', '06:00', '--for', '1h']), { exitCode: 2 });
});

await t.test("'leader' is asked for each time, and with no answer the fault is skipped", async (t) => {
  const module = writeModule(`import { cluster } from 'gremlins-chaos';
    const nodes = cluster({ n1: 'http://127.0.0.1:1', n2: 'http://127.0.0.1:2' }, { token: 'x', leader: async () => process.env.LEADER });
    export const cut = nodes.isolate('leader', '1s..2s');`);
  const result = await gremlins(['-m', module, '-f', 'cut'], { env: { LEADER: 'n2' } });
  t.match(readTrace(result).events.find(({ type }) => type === 'start').parameters, {
    drops: { n1: ['n2'], n2: ['n1'] },
    asked: {},
  });
  t.match((await gremlins(['-m', module, '-f', 'cut'])).stderr, /skipped: leader returned no node/);
});
