import { writeFileSync } from 'node:fs';
import t from 'tap';
import { fault, gremlins, hold, journalFiles, readTrace } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import {
  AS_NOBODY,
  isRunning,
  isStopped,
  procFile,
  start,
  startServer,
  stateOf,
} from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();

async function end({ running }) {
  running.kill('SIGTERM');
  return running;
}

await t.test('a pause ends with its last holder, in either order, across processes', async (t) => {
  const { pid, target } = await startServer(t);
  for (const order of [
    [0, 1],
    [1, 0],
  ]) {
    const holders = [
      await hold(t, fault('pauseDaemons', [target], 600)),
      await hold(t, fault('pauseDaemons', [{ pid }], 600)),
    ];
    t.equal((await end(holders[order[0]])).exitCode, 143);
    t.ok(isStopped(pid));
    await end(holders[order[1]]);
    t.ok(isRunning(pid));
  }
});

await t.test('many short pauses from racing processes leave it running', async (t) => {
  const { pid } = await startServer(t);
  const pauses = Array.from({ length: 25 }, (_, index) =>
    fault('pauseDaemons', [{ pid }], (index % 3) / 500),
  ).flat();
  const results = await Promise.all([1, 2, 3].map(() => gremlins(pauses)));
  t.same(
    results.map(({ exitCode }) => exitCode),
    [0, 0, 0],
    'and none fails',
    { log: results.map(({ stderr }) => stderr.match(/error.*/)?.[0]) },
  );
  t.ok(isRunning(pid));
  t.same(journalFiles(), []);
});

await t.test('it lasts at least its duration, and the trace has the selector and the pid', async (t) => {
  const { pid, target } = await startServer(t);
  const { events } = readTrace(await gremlins(fault('pauseDaemons', [target], '300ms')));
  const [began, applied, reverted] = ['start', 'applied', 'reverted'].map((wanted) =>
    events.find(({ type }) => type === wanted),
  );
  t.same(began.parameters, { targets: [target], duration: '300ms' });
  t.same(applied.hits[0].pids, [pid]);
  t.ok(reverted.at - applied.at >= 0.29);
});

await t.test('a process that inherited the pid gets no signal', async (t) => {
  const pid = start(t, ['sleep', '600']);
  const held = await hold(t, fault('pauseDaemons', [{ pid }], 600));
  process.kill(pid, 'SIGKILL');
  await until('its pid is free', () => procFile(pid, 'stat') === '');
  writeFileSync('/proc/sys/kernel/ns_last_pid', String(pid - 1));
  const heir = start(t, ['sleep', '601']);
  t.equal(heir, pid);
  process.kill(heir, 'SIGSTOP');
  await until('the heir is stopped', () => isStopped(heir));
  await end(held);
  t.equal(stateOf(heir), 'T');
});

await t.test('a process that somebody else stopped is refused, and stays stopped', async (t) => {
  const pid = start(t, ['sleep', '600']);
  process.kill(pid, 'SIGSTOP');
  await until('it is stopped', () => isStopped(pid));
  t.match(await gremlins(fault('pauseDaemons', [{ pid }], 0)), {
    exitCode: 1,
    stderr: /already stopped, and not by gremlins/,
  });
  t.ok(isStopped(pid));
});

await t.test('without the privilege, the error names the cure', async (t) => {
  const { pid, target } = await startServer(t);
  const env = { GREMLINS_STATE_DIR: `${scratch(0o1777)}/state` };
  const result = await gremlins(fault('pauseDaemons', [target], 600), { prefix: AS_NOBODY, env });
  t.match(result, { exitCode: 1, stderr: /not permitted to signal pid \d+. Run gremlins as root/ });
  t.ok(isRunning(pid));
});
