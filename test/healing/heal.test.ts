import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { fault, freshState, gremlins, hold, journalFiles, status, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { firewallRules } from '../helpers/network.ts';
import {
  AS_NOBODY,
  isRunning,
  isStopped,
  NOBODY,
  pidsMatching,
  procFile,
  run,
  start,
  startServer,
  stateOf,
} from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab(1);
t.beforeEach(() => void freshState());
const pause = (pid, time = 600) => fault('pauseDaemons', [{ pid }], time);
const sleeper = (t) => start(t, ['sleep', '600']);

/** Kills a run and its watchdog, so that its effects stand. */
async function abandon({ running }) {
  running.kill('SIGSTOP');
  await until('it is stopped', () => isStopped(running.pid));
  const watchdog = pidsMatching(/^gremlins-watchdog/).find((pid) =>
    procFile(pid, 'status').includes(`PPid:\t${running.pid}\n`),
  );
  process.kill(watchdog, 'SIGKILL');
  await until('its watchdog is dead', () => stateOf(watchdog) === undefined);
  running.kill('SIGKILL');
  await running;
}

await t.test('status says what is in force, on whom, and for how much longer', async (t) => {
  t.match(await gremlins(['status']), {
    exitCode: 0,
    stdout: 'nothing is in force\nno fault has taken hold yet',
  });
  t.notOk(existsSync(process.env.GREMLINS_STATE_DIR), 'looking makes no state folder');
  const pid = sleeper(t);
  await hold(t, pause(pid));
  const [effect] = await status();
  t.same(effect.hits[0].pids, [pid]);
  t.ok(effect.remaining > 500 && effect.remaining < 600);
  t.match(
    (await gremlins(['status'])).stdout,
    new RegExp(`\\dm\\S* +\\d+ +pause sleep .pid ${pid}.\\na fault last took hold .* ago`),
  );
});

await t.test('heal ends everything, and only an endless run then passes', async (t) => {
  const pids = [sleeper(t), sleeper(t), sleeper(t)];
  const module = writeModule(
    `export const profile = [triggers.Periodic(0.01, faults.pauseDaemons([{ pid: ${pids[0]} }], 600))];`,
  );
  const runs = [
    await hold(t, ['-p', module]),
    await hold(t, [...pause(pids[1]), ...pause(pids[0])]),
    await hold(t, pause(pids[2])),
  ];
  runs[2].running.kill('SIGSTOP');
  t.equal((await gremlins(['heal'])).exitCode, 0);
  t.same(pids.map(isRunning), [true, true, true], 'also the fault of a run that is hung');
  runs[2].running.kill('SIGCONT');
  for (const [index, { running }] of runs.entries()) t.equal((await running).exitCode, index === 0 ? 0 : 125);
});

await t.test('heal --orphans, and the next start, take only what has no live owner', async (t) => {
  const [kept, left] = [sleeper(t), sleeper(t)];
  await hold(t, pause(kept));
  for (const sweep of [
    ['heal', '--orphans'],
    ['-f', '() => {}'],
  ]) {
    await abandon(await hold(t, pause(left)));
    t.ok(isStopped(left));
    t.equal((await gremlins(sweep)).exitCode, 0);
    t.same([isStopped(kept), isStopped(left)], [true, false]);
  }
});

await t.test('halt heals, and refuses all injection until resume', async (t) => {
  const pid = sleeper(t);
  const { running } = await hold(t, pause(pid));
  t.equal((await gremlins(['halt'])).exitCode, 0);
  t.ok(isRunning(pid));
  t.equal((await running).exitCode, 125);
  for (const values of [pause(pid), ['-f', '() => console.log("called")']]) {
    const result = await gremlins(values);
    t.match(result, { exitCode: 1, stderr: /halted.*gremlins resume/ });
    t.notMatch(result.stdout, /called/);
  }
  t.match((await gremlins(['status'])).stdout, /halted/);

  const daemon = gremlins(['-p', `triggers.Periodic(0.05, faults.pauseDaemons([{ pid: ${pid} }], 600))`]);
  await daemon.logged(/skipped: injection is halted/);
  await gremlins(['resume']);
  await daemon.logged(/: pause sleep/);
  t.ok(isStopped(pid), 'a profile that was started meanwhile injects');
  daemon.kill('SIGTERM');
  t.equal((await daemon).exitCode, 0);
});

await t.test('a torn entry does not stop the others from healing', async (t) => {
  const pids = [sleeper(t), sleeper(t)];
  const holders = [await hold(t, pause(pids[0])), await hold(t, pause(pids[1]))];
  for (const holder of holders) await abandon(holder);
  const torn = journalFiles().find((file) => readFileSync(file, 'utf8').includes(`(pid ${pids[0]})`));
  writeFileSync(torn, readFileSync(torn).subarray(0, 90));
  const result = await gremlins(['heal']);
  t.match(result, { exitCode: 3, stderr: /cannot read .* torn/ });
  t.same(pids.map(isRunning), [false, true]);
  t.match(await status(), [{ phase: 'unreadable' }]);
  t.equal((await gremlins(['heal', '--forget', result.stderr.match(/--forget (\w+)/)[1]])).exitCode, 0);
  t.same(await status(), []);
});

await t.test(
  'an unprivileged undo is exit 3, the effect stays listed, and a privileged retry works',
  async (t) => {
    const { pid, target } = await startServer(t, { prefix: AS_NOBODY });
    const holders = [await hold(t, pause(pid)), await hold(t, fault('dropPacketsToDaemons', [target], 600))];
    for (const holder of holders) await abandon(holder);
    t.match(await gremlins(['heal'], { prefix: AS_NOBODY }), {
      exitCode: 3,
      stderr: /cannot use the state folder/,
      stdout: /^$/,
    });
    t.match(await gremlins(['status', '--json'], { prefix: AS_NOBODY }), { exitCode: 3, stdout: /^$/ });
    const powerless = ['setpriv', '--bounding-set=-kill,-net_admin'];
    t.match(await gremlins(['heal'], { prefix: powerless }), { exitCode: 3, stderr: /(not healed: .*){2}/s });
    t.match(await status(), [{ phase: 'failed' }, { phase: 'failed' }]);
    t.equal((await gremlins(['heal'])).exitCode, 0);
    t.ok(isRunning(pid));
    t.same(await firewallRules(), []);
  },
);

await t.test('healing from the wrong namespace is not taken for success', async (t) => {
  const { target } = await startServer(t, { host: 1 });
  await abandon(await hold(t, fault('dropPacketsToDaemons', [target], 600), { host: 1 }));
  t.match(await gremlins(['heal']), { exitCode: 3, stderr: /another net namespace/ });
  t.equal((await gremlins(['heal'], { host: 1 })).exitCode, 0);
  t.same(await firewallRules(1), []);
});

await t.test("after a reboot a user's command is undone, and no stored pid is signalled", async (t) => {
  const [pid, cwd] = [sleeper(t), scratch()];
  const holders = [
    await hold(t, pause(pid)),
    await hold(t, fault('command', { run: ['touch', 'x'], undo: ['rm', 'x'], duration: 600 }), { cwd }),
  ];
  for (const holder of holders) await abandon(holder);
  const boot = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  for (const file of journalFiles()) {
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll(boot, `00000000${boot.slice(8)}`));
    renameSync(file, file.replace(boot.slice(0, 8), '00000000'));
  }
  writeFileSync(join(dirname(journalFiles()[0]), 'unflushed.pause.00000000-1-2-3.json'), '');
  t.equal((await gremlins(['heal', '--orphans'])).exitCode, 0);
  t.notOk(existsSync(join(cwd, 'x')));
  t.ok(isStopped(pid));
  t.same(journalFiles(), []);
});

await t.test("undo works when the state folder's own disk is full, and nothing starts on it", async (t) => {
  const disk = scratch();
  await run(['mount', '-t', 'tmpfs', '-o', 'size=256k,mode=700', 'small', disk]);
  process.env.GREMLINS_STATE_DIR = disk;
  const [pid, server] = [sleeper(t), await startServer(t)];
  const [paused, killed] = [
    await hold(t, pause(pid)),
    await hold(t, fault('killDaemons', [server.target], 9, 600)),
  ];
  t.throws(() => writeFileSync(join(disk, 'fill'), Buffer.alloc(2 ** 20)), { code: 'ENOSPC' });
  t.match(await gremlins([...pause(sleeper(t)), '--trace', '/dev/null']), {
    exitCode: 1,
    stderr: /could not write the journal, so nothing was changed/,
  });
  paused.running.kill('SIGINT');
  t.equal((await paused.running).exitCode, 130);
  t.ok(isRunning(pid));
  killed.running.kill('SIGKILL');
  t.ok(await until('the watchdog restarts it', () => server.listens()));
});

await t.test('a state folder that others can write, own or swap is refused', async (t) => {
  const pid = sleeper(t);
  const below = (parent) => {
    mkdirSync(join(parent, 'state'), 0o700);
    return join(parent, 'state');
  };
  const [theirs, loosePart, link] = [scratch(), scratch(0o700), join(scratch(0o777), 'link')];
  chownSync(theirs, NOBODY, NOBODY);
  mkdirSync(join(loosePart, 'journal'));
  chmodSync(join(loosePart, 'journal'), 0o777);
  symlinkSync(scratch(0o700), link);
  for (const folder of [
    scratch(0o1777),
    scratch(0o770),
    theirs,
    below(theirs),
    below(scratch(0o777)),
    loosePart,
    link,
  ]) {
    const env = { GREMLINS_STATE_DIR: folder };
    t.match(await gremlins(pause(pid), { env }), { exitCode: 2, stderr: /refusing the state folder/ });
    t.equal((await gremlins(['heal'], { env })).exitCode, 3);
  }
  t.ok(isRunning(pid));
});

await t.test('a run whose state folder is deleted still ends its faults', async (t) => {
  const [pid, server] = [sleeper(t), await startServer(t)];
  const holders = [await hold(t, pause(pid)), await hold(t, fault('killDaemons', [server.target], 9, 600))];
  for (const part of ['journal', ''])
    rmSync(join(process.env.GREMLINS_STATE_DIR, part), { recursive: true, maxRetries: 5 });
  for (const { running } of holders) t.equal((await running).exitCode, 125);
  t.ok(isRunning(pid));
  t.ok(server.listens());
});
