import { closeSync, constants, existsSync, openSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fault, freshState, gremlins, hold, journalFiles } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { isRunning, isStopped, pidsMatching, run, start, startServer } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const victim = (t) => start(t, ['sleep', '1000']);
const pause = (pid, time = 600) => fault('pauseDaemons', [{ pid }], time);
const readOnly = (folder) => run(['mount', '--bind', '-o', 'ro', folder, folder]);

/** Leaves the run's effects with nobody to heal them. */
async function orphan(running) {
  running.kill('SIGSTOP');
  for (const pid of pidsMatching(/^gremlins-watchdog/)) process.kill(pid, 'SIGKILL');
  running.kill('SIGKILL');
  await running;
}

await t.test('an undo runs when the state folder has turned read-only', async (t) => {
  for (const end of ['SIGTERM', 'SIGKILL', 'heal']) {
    const [state, pid] = [freshState(), victim(t)];
    const twice = ['-f', `metafaults.all(${pause(pid)[1]}, ${pause(pid)[1]})`];
    const { running } = await hold(t, twice);
    await running.logged(/"applied"[\s\S]*"applied"/);
    if (end === 'heal') await orphan(running);
    await readOnly(state);
    if (end === 'heal') t.match(await gremlins(['heal']), { exitCode: 0, stderr: /cannot be written/ });
    else running.kill(end);
    t.ok(await until('it is resumed', () => isRunning(pid)), end);
    await until('the watchdog has gone', () => pidsMatching(/gremlins-watchdog|heal --orphans/).length === 0);
  }
});

await t.test('an undo runs, and the run ends, when standard error is blocked or closed', async (t) => {
  freshState();
  const fifo = join(scratch(), 'fifo');
  await run(['mkfifo', fifo]);
  const full = openSync(fifo, constants.O_RDWR | constants.O_NONBLOCK);
  t.teardown(() => closeSync(full));
  t.throws(
    () => {
      for (;;) writeSync(full, 'x');
    },
    { code: 'EAGAIN' },
  );
  const outlets = {
    'a full pipe': { prefix: ['sh', '-c', `exec "$@" 2>${fifo}`, 'sh'] },
    'a closed pipe': { prefix: ['bash', '-c', 'exec 2> >(:); wait $!; exec "$@"', 'bash'] },
    'a full socket': { buffer: { stderr: false }, pauses: true },
  };
  for (const [name, { pauses, ...options }] of Object.entries(outlets)) {
    for (const end of ['--for', 'SIGTERM', 'heal']) {
      const mark = join(scratch(), 'mark');
      const change = `faults.command({ run: ['touch', '${mark}'], undo: ['sh', '-ec', 'echo undoing >&2; echo; rm -f ${mark}'], duration: 600 })`;
      const chatty = `(ctx) => { for (let line = 0; line < 2000; line++) ctx.log.info('x'.repeat(1000)); }`;
      const running = gremlins(['-f', chatty, change, ...(end === '--for' ? ['--for', '3s'] : [])], options);
      if (pauses) running.stderr.removeAllListeners('data').on('readable', () => {});
      await until('the change is made', () => existsSync(mark));
      if (end === 'SIGTERM') running.kill(end);
      if (end === 'heal') await gremlins(['heal']);
      await until('gremlins has exited', () => running.exitCode !== null);
      t.same(
        [running.exitCode, existsSync(mark)],
        [{ '--for': 0, SIGTERM: 143, heal: 125 }[end], false],
        `${name}, ${end}`,
      );
      running.stderr.destroy();
    }
  }
});

await t.test('an entry with any key missing does not block the others', async (t) => {
  freshState();
  const [first, second] = [victim(t), victim(t)];
  const { running } = await hold(t, ['-f', `metafaults.all(${pause(first)[1]}, ${pause(second)[1]})`]);
  await until(
    'both hold',
    () =>
      journalFiles().filter((file) => readFileSync(file, 'utf8').includes('"phase":"holding"')).length === 2,
  );
  await orphan(running);
  const saved = journalFiles().map((file) => [file, readFileSync(file, 'utf8')]);
  const [file, text] = saved.find(([, each]) => each.includes(`(pid ${first})`));
  for (const key of [
    'owner',
    'boot',
    'namespaces',
    'exclusive',
    'startedAt',
    'state',
    'members',
    'dueAt',
    'notes',
  ]) {
    for (const [name, whole] of saved) writeFileSync(name, whole);
    writeFileSync(file, text.replace(`"${key}":`, '"lost":'));
    process.kill(second, 'SIGSTOP');
    await until('it is stopped', () => isStopped(second));
    t.equal((await gremlins(['heal'])).exitCode, 3, key);
    t.ok(isRunning(second));
    for (const left of journalFiles()) await run(['rm', left]);
  }
});

await t.test('an undo that hangs holds up only those that it rests on', async (t) => {
  freshState();
  const folder = scratch();
  const change = (name, undo = '') =>
    `faults.command({ run: ['touch', '${folder}/${name}'], undo: ['sh', '-c', '${undo}rm ${folder}/${name}'], duration: 600, timeout: 600 })`;
  const hanging = change('hanging', `until test -e ${folder}/go; do sleep 0.01; done; `);
  const later = `metafaults.sequence((ctx) => ctx.sleep(0.2), metafaults.during(${change('outer')}, ${hanging}))`;
  const { running } = await hold(t, ['-f', `metafaults.all(${change('unrelated')}, ${later})`]);
  await running.logged(/("applied"[\s\S]*){3}/);
  await orphan(running);
  const healing = gremlins(['heal']);
  await until('the unrelated one is undone', () => !existsSync(`${folder}/unrelated`));
  t.ok(existsSync(`${folder}/outer`));
  writeFileSync(`${folder}/go`, '');
  t.equal((await healing).exitCode, 0);
  t.notOk(existsSync(`${folder}/outer`));
});

await t.test('a daemon that exits after its grace is started again', async (t) => {
  freshState();
  const server = await startServer(t, { flags: ['--slow-exit=1500'] });
  const result = await gremlins(fault('killDaemons', [{ ...server.target, grace: 0.1 }], 'SIGTERM', 0));
  t.match(result, { exitCode: 1, stderr: /survived SIGTERM/ });
  t.not(server.pids()[0], server.pid);
  t.ok(server.listens());
});

await t.test(
  'the command after -- does not outlive a SIGKILL, and neither does what it started',
  async (t) => {
    freshState();
    const pid = victim(t);
    const script = '(sleep 771 &); env -i sleep 772 & sleep 773';
    const running = gremlins([...pause(pid), '--', 'sh', '-c', script]);
    await until('all three run', () => pidsMatching(/^sleep 77/).length === 3);
    running.kill('SIGKILL');
    t.ok(await until('they are gone', () => pidsMatching(/sleep 77/).length === 0 && isRunning(pid)));

    await gremlins([...pause(pid), '--', 'sh', '-c', 'sleep 774 >/dev/null 2>&1 &']);
    await until('no helper is left', () => pidsMatching(/^gremlins-/).length === 0);
    t.equal(
      pidsMatching(/^sleep 774/).length,
      1,
      'what a command that has ended left running is its own affair',
    );
  },
);
