import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { fault, gremlins, hold, journalFiles, writeModule } from '../helpers/gremlins.ts';
import { inject } from '../helpers/inject.ts';
import { enterLab } from '../helpers/lab.ts';
import { AS_NOBODY, pidsMatching, procFile, run, start, startServer } from '../helpers/processes.ts';
import {
  cgroupFolders,
  cpuSeconds,
  enterOwnCgroups,
  favour,
  hogs,
  residentBytes,
} from '../helpers/resources.ts';
import { until } from '../helpers/wait.ts';

enterLab();
t.setTimeout(390_000);
const cgroups = enterOwnCgroups();
const listCgroups = () => run(['find', ...cgroups, '-type', 'd']);
const before = await listCgroups();

/** A busy machine can starve a process for a while, so this waits for a spell in which it had its share. */
async function settlesAt(t, pids, wanted) {
  const used = () => pids().reduce((sum, pid) => sum + cpuSeconds(pid), 0);
  favour(t, cgroups);
  let percent;
  await until(`the load is up to ${wanted}%`, async () => {
    const [from, began] = [used(), performance.now()];
    await setTimeout(2000);
    percent = ((used() - from) * 1e5) / (performance.now() - began);
    return percent > wanted - 10;
  });
  t.ok(percent < wanted + 10, `${percent.toFixed(1)}% of a core, wanted ${wanted}%`);
}

await t.test('the CPU is burnt within 10 points', async (t) => {
  const end = await inject(t, 'burnCpu', { percent: '30%', cores: 1 });
  await settlesAt(t, hogs, 30);
  t.match(await end(), /"load":\d+/);
  t.same(hogs(), []);
});

await t.test('the memory hog holds its size, is the first to be killed, and then stays dead', async (t) => {
  const end = await inject(t, 'eatMemory', { size: '100MiB' });
  const [hog] = hogs().sort((a, b) => residentBytes(b) - residentBytes(a));
  t.ok(Math.abs(residentBytes(hog) / 2 ** 20 - 100) < 10);
  t.equal(procFile(hog, 'oom_score_adj'), '1000\n');
  process.kill(hog, 'SIGKILL');
  await until('the fault has ended', () => journalFiles().length === 0);
  t.match(await end(), /hog was killed early/);
  t.same(hogs(), []);
  t.match(await gremlins(fault('eatMemory', { size: '900TB', duration: 1 })), {
    exitCode: 1,
    stderr: /more than the .* free/,
  });
});

await t.test("a share of the memory is a share of what gremlins' cgroup allows", async (t) => {
  const home = cgroupFolders(process.pid).find((folder) => existsSync(join(folder, 'memory.stat')));
  const small = join(home, `gremlins-test-${Math.random().toString(36).slice(2)}`);
  mkdirSync(small);
  try {
    writeFileSync(
      ['max', 'limit_in_bytes'].map((name) => join(small, `memory.${name}`)).find(existsSync),
      '400M',
    );
    const prefix = ['sh', '-ec', 'echo $$ >"$0/cgroup.procs"; exec "$@"', small];
    const eat = (size) => gremlins(fault('eatMemory', { size, duration: 0 }), { prefix });
    t.match(await eat('25%'), { exitCode: 0, stderr: /eat [\d.]+ MB of the [1-4]\d\d MB/ });
    t.match(await eat('500MB'), { exitCode: 1, stderr: /more than the \d+ MB that is free/ });
  } finally {
    await until('the watchdog has left it', () => readFileSync(join(small, 'cgroup.procs'), 'utf8') === '');
    rmdirSync(small);
  }
});

await t.test('a throttled process gets its share, and ends where it began', async (t) => {
  const [pid, twin] = [0, 1].map(() => start(t, ['sh', '-c', 'kill -STOP $$; while :; do :; done']));
  const home = procFile(pid, 'cgroup');
  const end = await inject(t, 'throttleCpu', { targets: { pid }, percent: 20 });
  t.equal(procFile(twin, 'cgroup'), home);
  process.kill(pid, 'SIGCONT');
  await settlesAt(t, () => [pid], 20);
  const second = await gremlins(fault('throttleCpu', { targets: { pid }, percent: 10, duration: 1 }));
  t.match(second, { exitCode: 1, stderr: /is held by another fault: "hold sh .* to 20% of a core"/ });
  t.match(await end(), /"percent":\d+/);
  t.equal(procFile(pid, 'cgroup'), home);
  t.equal(await listCgroups(), before);
});

await t.test('a throttled daemon that is killed comes back in its own cgroup, with a warning', async (t) => {
  const { pid, target, pids } = await startServer(t);
  const home = procFile(pid, 'cgroup');
  const { running } = await hold(t, fault('throttleCpu', { targets: target, percent: 50, duration: 600 }));
  t.match(await gremlins(fault('killDaemons', [target], 'SIGKILL', 0)), { exitCode: 0 });
  t.equal(procFile(pids()[0], 'cgroup'), home);
  await running.logged(/has exited. A process that takes its place is not held/);
  running.kill('SIGTERM');
  await running;
  t.equal(await listCgroups(), before);
});

await t.test('without root a limit is refused', async (t) => {
  const pid = start(t, [...AS_NOBODY, 'sleep', '600']);
  const options = { prefix: AS_NOBODY, env: { GREMLINS_STATE_DIR: '/run/nobody' } };
  const refused = await gremlins(
    [...fault('throttleCpu', { targets: { pid }, percent: 5, duration: 1 }), '--dry-run'],
    options,
  );
  t.match(refused.stdout + refused.stderr, /cannot be changed. Run gremlins with sudo/);
});

await t.test('after 100 short faults no helper and no zombie remains', async (t) => {
  // Starved for seconds, gremlins would be taken for hung. It keeps to one core, or it would starve other tests.
  favour(t, cgroups);
  const module = writeModule(`export async function hundred() {
    const kinds = [
      ...Array(6).fill(faults.burnCpu({ percent: 5, cores: 1, duration: 0.01 })),
      ...Array(3).fill(faults.eatMemory({ size: '4MB', duration: 0.01 })),
      faults.delayPackets({ delay: '1ms', ports: 9, direction: 'in', peers: '127.0.0.1', duration: 0.01 }),
    ];
    for (let round = 0; round < 20; round++)
      await Promise.all(kinds.filter((_kind, index) => index % 2 === round % 2).map((kind) => kind()));
    console.log('done');
    await new Promise((resolve) => setTimeout(resolve, 600_000));
  }`);
  // As pid 1, gremlins inherits every orphan and reaps none of them.
  const running = gremlins(['-m', module, '-f', 'hundred'], {
    prefix: [
      'taskset',
      '-c',
      String(availableParallelism() - 1),
      'unshare',
      '--pid',
      '--fork',
      '--kill-child',
      '--mount-proc',
    ],
    env: { GREMLINS_STATE_DIR: '/run/hundred' },
  });
  t.teardown(() => void running.kill('SIGKILL'));
  const outcome = await Promise.race([
    new Promise((resolve) => running.stdout.once('data', resolve)),
    running,
  ]);
  t.equal(String(outcome.stderr ?? outcome), 'done\n');
  t.same(pidsMatching(/stress-ng|relay\.cjs|socat/), []);
  t.notMatch(await run(['ps', '-eo', 'stat=,comm=']), /^Z/m);
});

await t.test('the clock and a reboot are refused in a container', async (t) => {
  // Only as dry runs, so that a broken guard could do no harm.
  for (const call of [fault('skewClock', { offset: '1h', duration: 1 }), fault('reboot', { abrupt: true })]) {
    const { exitCode, stdout, stderr } = await gremlins([...call, '--dry-run']);
    t.not(exitCode, 0);
    t.match(stdout + stderr, /this is a container .* is the host's/);
  }
});
