import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fault, freshState, GREMLINS, gremlins, hold, readTrace, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { isRunning, pidsMatching, run, start } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
t.beforeEach(() => void freshState());
const sleeper = (t) => start(t, ['sleep', '600']);
const pause = (pid, time) => `faults.pauseDaemons([{ pid: ${pid} }], ${time})`;
const ABSENT = 'faults.pauseDaemons(["absent"], 1)';

await t.test('a one-shot run stops at its first failure, and ends with a summary', async (t) => {
  const pid = sleeper(t);
  const result = await gremlins(['-f', pause(pid, 0), '-f', ABSENT, '-f', '() => console.log("third")']);
  t.equal(result.exitCode, 1);
  t.match(
    result.stdout,
    new RegExp(
      `^faults: 1 run, 1 skipped, 0 failed\n.*sleep .pid ${pid}.\nfailed: no process matches absent\nseed: \\d+\ntrace: ${process.env.GREMLINS_STATE_DIR}/traces/`,
    ),
  );
  t.match(readTrace(result).header, {
    format: 'gremlins-trace',
    version: 1,
    seed: Number(result.stderr.match(/seed (\d+)/)[1]),
  });
});

await t.test('a signal heals, and the status tells a one-shot run from a profile', async (t) => {
  const pid = sleeper(t);
  const profile = ['-p', `triggers.Periodic(0.01, ${pause(pid, 600)})`];
  const cases = [
    [['-f', pause(pid, 600)], 'SIGINT', 130],
    [['-f', pause(pid, 600)], 'SIGTERM', 143],
    [['-f', pause(pid, 600)], 'SIGHUP', 129],
    [profile, 'SIGTERM', 0],
  ];
  for (const [values, signal, status] of cases) {
    const { running } = await hold(t, values);
    running.kill(signal);
    t.equal((await running).exitCode, status);
    t.ok(isRunning(pid));
  }
});

await t.test('a stray exception, process.exit or a closed log pipe leaves nothing standing', async (t) => {
  const pid = sleeper(t);
  const under = (body) => [
    '-f',
    `metafaults.during(${pause(pid, 600)}, (ctx) => { ${body}; return ctx.sleep(600) })`,
  ];
  t.match(await gremlins(under('setTimeout(() => { throw new Error("stray") })')), {
    exitCode: 1,
    stderr: /error: stray\n?$/,
  });
  t.ok(isRunning(pid));
  await gremlins(under('process.exit(9)'));
  t.ok(await until('the watchdog heals', () => isRunning(pid)));

  const { running } = await hold(t, ['-f', pause(pid, 0.3)]);
  running.stderr.destroy();
  running.stdout.destroy();
  t.equal((await running).exitCode, 0);
});

await t.test('-- COMMAND runs under all the faults, and decides the status', async (t) => {
  const pids = [sleeper(t), sleeper(t)];
  const faults = pids.flatMap((pid) => ['-f', pause(pid, 600)]);
  t.match(await gremlins([...faults, '--', 'ps', '-o', 'state=', '-p', pids.join()]), {
    exitCode: 0,
    stdout: /^T\nT\n/,
  });
  t.match(await gremlins([...faults, '--', 'sh', '-c', 'exit 4']), {
    exitCode: 1,
    stderr: /exited with status 4/,
  });
  t.match(await gremlins(['-f', pause(pids[0], 0.2), '--', 'sh', '-c', 'sleep 620; :']), {
    exitCode: 1,
    stderr: /ran out/,
  });
  const forksLate = 'trap "sleep 621 >/dev/null 2>&1 & wait" TERM; echo ready >&2; sleep 620 & wait';
  const running = gremlins([...faults, '--', 'sh', '-c', forksLate]);
  await running.logged(/^ready/m);
  running.kill('SIGTERM');
  await running;
  t.same(pidsMatching(/^sleep 62[01]/), []);
  t.same(pids.map(isRunning), [true, true]);
});

await t.test(
  'a profile warns at its start, and goes on past faults that throw or find no target',
  async (t) => {
    const module = writeModule(`export const absent = ${ABSENT};
export function throws() { throw new Error('line one\\nerror: forged \\x1b[2J'); }
export const works = ${pause(sleeper(t), 0)};
export const profile = [absent, throws, works].map((fault) => triggers.Periodic(0.02, fault));`);
    const running = gremlins(['-p', module]);
    for (const line of ['throws: line one', 'absent: skipped', 'works: ended'])
      await running.logged(new RegExp(`${line}.*${line}`, 's'));
    running.kill('SIGINT');
    const { exitCode, stdout, stderr } = await running;
    t.equal(exitCode, 1);
    t.match(stderr.split('\n')[1], /warning: absent could not run now: no process matches absent/);
    t.match(stderr, 'line one\\nerror: forged \\u001b[2J', "a user's text stays text");
    t.match(stdout, /^faults: [1-9]\d* run, [1-9]\d* skipped, [1-9]\d* failed/);
  },
);

await t.test(
  'a profile whose faults never took hold fails, and a failed undo stops it with exit 3',
  async (t) => {
    const idle = gremlins(['-p', `triggers.Periodic(0.01, ${ABSENT})`]);
    await idle.logged(/skipped/);
    idle.kill('SIGTERM');
    t.match(await idle, { exitCode: 1, stderr: /none took hold/ });
    t.equal((await gremlins(['-p', `triggers.Periodic(600, ${ABSENT})`, '--for', '100ms'])).exitCode, 125);

    const broken = gremlins(['-p', `triggers.Periodic(0.01, metafaults.when(() => nonsense, ${ABSENT}))`]);
    await broken.logged(/error: nothing is named nonsense/);
    broken.kill('SIGTERM');
    t.match(await broken, { exitCode: 1, stdout: /0 run, 0 skipped, [1-9]\d* failed/ });

    const stuck = await gremlins([
      '-p',
      'triggers.Periodic(0.01, faults.command({ run: ["true"], undo: ["false"] }))',
    ]);
    t.match(stuck, {
      exitCode: 3,
      stderr: /could not undo .*injection has stopped/s,
      stdout: /0 run, 0 skipped, 1 failed/,
    });
  },
);

await t.test('a seed repeats the decisions and the targets, and a dry run names them first', async (t) => {
  for (const _ of Array(8)) start(t, ['sleep', '621']);
  const faults = Array(5)
    .fill(['-f', 'faults.pauseDaemons([{ args: "sleep 621", choose: "one" }], 0)'])
    .flat();
  const pids = async (...more) => {
    const { stdout, stderr } = await gremlins([...faults, ...more]);
    return (stderr || stdout).match(/pid \d+/g);
  };
  const first = await pids('--seed', '5');
  t.equal(first.length, 5);
  t.same(await pids('--seed', '5'), first);
  t.same(await pids('--seed', '5', '--dry-run'), first);
  t.notSame(await pids('--seed', '6'), first);
});

await t.test("a dry run does not call a user's function, and writes nothing", async (t) => {
  const cwd = scratch();
  const module = writeModule(
    "import { writeFileSync } from 'node:fs';\nexport const mine = () => writeFileSync('called', '');",
  );
  t.match(await gremlins(['-m', module, '-f', 'mine', '--dry-run'], { cwd }), {
    exitCode: 0,
    stdout: /mine: your own function, not called/,
  });
  t.notOk(existsSync(join(cwd, 'called')));
  t.notOk(existsSync(process.env.GREMLINS_STATE_DIR));
  t.match(await gremlins(['-f', ABSENT, '--dry-run']), {
    exitCode: 1,
    stdout: /would fail: no process matches/,
  });
});

await t.test('--log-format json makes every line JSON, and --trace names the file', async (t) => {
  const trace = join(scratch(), 'run.jsonl');
  const { stdout, stderr } = await gremlins([
    '-f',
    pause(sleeper(t), 0),
    '-f',
    ABSENT,
    '--log-format',
    'json',
    '--trace',
    trace,
  ]);
  t.same(
    stderr.split('\n').map((line) => JSON.parse(line).level),
    ['info', 'info', 'info', 'warn'],
  );
  t.match(JSON.parse(stdout), { run: 1, skipped: 1, failed: 0, trace, status: 1 });
  t.match(readFileSync(trace, 'utf8'), /"type":"finish","status":1.*\n$/);
});

await t.test('on a terminal a long fault shows its time left', async (t) => {
  const values = [...GREMLINS, ...fault('pauseDaemons', [{ pid: sleeper(t) }], 600)].map(
    (value) => `'${value}'`,
  );
  const screen = join(scratch(), 'screen');
  writeFileSync(screen, '');
  const shown = run(['script', '--quiet', '--flush', '--command', values.join(' '), screen], {
    env: { TERM: 'xterm' },
  });
  await until('it counts down', () => /\ds left: /.test(readFileSync(screen, 'utf8')));
  await gremlins(['heal']);
  t.match(await shown, /\ds left: pause sleep/);
});
