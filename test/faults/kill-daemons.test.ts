import { spawn } from 'node:child_process';
import {
  chmodSync,
  chownSync,
  copyFileSync,
  existsSync,
  openSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { getPriority } from 'node:os';
import { join } from 'node:path';
import t from 'tap';
import { fault, freshState, gremlins, hold, readTrace, status } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { reaches } from '../helpers/network.ts';
import {
  AS_NOBODY,
  isRunning,
  NOBODY,
  pidsMatching,
  procFile,
  start,
  startServer,
  stateOf,
} from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
t.beforeEach(() => void freshState());

const kill = (target, ...more) => fault('killDaemons', [target], ...more);
const privilegeOf = (pid) =>
  procFile(pid, 'status').match(/^(Uid|Gid|Groups|Cap(Prm|Eff|Amb)|NoNewPrivs|Umask):.*/gm);

await t.test(
  'a relaunch has the arguments, directory, environment, output and limits that it had',
  async (t) => {
    const cwd = scratch();
    const log = openSync(join(cwd, 'log'), 'w');
    const env = { 'odd.name': 'a "b" $(c)\n\\d', EMPTY: '', SECRET: 'hunter2' };
    const server = await startServer(t, {
      cwd,
      env: { ...env, PATH: '/usr/bin' },
      stdio: ['ignore', log, log],
      prefix: ['prlimit', '--core=17:4242'],
      flags: ['--slow-start=300', '', "it's; $HOME"],
    });
    const look = (pid) => [
      ...['cmdline', 'environ', 'limits'].map((name) => procFile(pid, name)),
      readlinkSync(`/proc/${pid}/cwd`),
    ];
    const before = look(server.pid);
    t.match((await gremlins([...kill(server.target, 9, 0), '--dry-run'])).stdout, /relaunch .* as it was/);

    const result = await gremlins(kill(server.target, 'SIGKILL', '200ms'), {
      env: { GREMLINS_TOKEN: 'token' },
    });
    t.equal(result.exitCode, 0);
    t.ok(server.listens(), 'it counts once it listens again, and outlives gremlins');
    const [again, ...others] = server.pids();
    t.same(others, []);
    t.same(look(again), before);
    t.equal(readFileSync(join(cwd, 'log'), 'utf8'), `listening as ${server.pid}\nlistening as ${again}\n`);
    const trace = readTrace(result);
    t.ok(
      trace.events.find(({ type }) => type === 'reverted').measures.downtime >= 0.5,
      'the trace has the real downtime',
    );
    t.notMatch(JSON.stringify(trace), /hunter2/, 'and no environment');
  },
);

await t.test('a restarted process has no more privilege than it had', async (t) => {
  const prefixes = {
    'another user': ['setpriv', `--reuid=${NOBODY}`, '--regid=1', '--groups=2,3', '--no-new-privs'],
    'a user with one capability': [
      ...AS_NOBODY,
      '--inh-caps=+net_bind_service',
      '--ambient-caps=+net_bind_service',
    ],
    'root with few capabilities': ['setpriv', '--bounding-set=-sys_admin,-net_admin'],
  };
  for (const [who, prefix] of Object.entries(prefixes)) {
    const server = await startServer(t, { prefix });
    const before = privilegeOf(server.pid);
    for (const way of [{}, { start: server.command }]) {
      t.equal((await gremlins(kill({ ...server.target, ...way }, 9, 0))).exitCode, 0);
      t.same(privilegeOf(server.pids()[0]), before, who);
    }
  }
});

await t.test("root does not take an impostor's environment or open its files", async (t) => {
  const home = scratch(0o777);
  const [script, output, proof, precious] = [
    join(home, 'rc'),
    join(home, 'out'),
    join(home, 'proof'),
    join(scratch(), 'precious'),
  ];
  writeFileSync(script, `echo $UID >>${proof}`);
  const log = openSync(output, 'w');
  chownSync(output, NOBODY, NOBODY);
  const server = await startServer(t, {
    prefix: AS_NOBODY,
    env: { BASH_ENV: script, PATH: '/usr/bin' },
    stdio: ['ignore', log, log],
  });
  const { running } = await hold(t, kill(server.target, 9, 600));
  rmSync(output);
  writeFileSync(precious, '');
  symlinkSync(precious, output);
  running.kill('SIGINT');
  await running;
  t.ok(server.listens());
  t.equal(readFileSync(precious, 'utf8'), '');
  t.notOk(existsSync(proof));
});

await t.test('when no way to restart can work, nothing is killed', async (t) => {
  const refused = async (pid, way, message) => {
    t.match(await gremlins(kill({ pid, ...way }, 9, 0)), { exitCode: 1, stderr: message });
    t.ok(isRunning(pid));
  };
  const titled = start(t, [
    process.execPath,
    '-e',
    'process.title = "db: master"; setInterval(() => {}, 1e6)',
  ]);
  await until('it has its title', () => procFile(titled, 'cmdline').startsWith('db:'));
  await refused(titled, {}, /overwritten its command line. Give the target a start command/);
  await refused(titled, { start: ['no-such-program'] }, /no-such-program was not found/);

  const hidden = join(scratch(0o700), 'start');
  copyFileSync('/bin/true', hidden);
  await refused(
    (await startServer(t, { prefix: AS_NOBODY })).pid,
    { start: [hidden] },
    /its user may not run/,
  );

  const borrowed = join(scratch(), 'borrowed');
  copyFileSync('/bin/sleep', borrowed);
  chmodSync(borrowed, 0o4755);
  const setuid = start(t, [...AS_NOBODY, borrowed, '600']);
  await until('it runs', () => procFile(setuid, 'comm') === 'borrowed\n');
  await refused(setuid, {}, /borrowed user or group id/);

  await refused((await startServer(t, { prefix: ['unshare', '--ipc'] })).pid, {}, /another ipc namespace/);
  const sandbox = ['unshare', '--mount', 'sh', '-c', 'mount -t tmpfs none /mnt && exec "$@"', 'sh'];
  await refused((await startServer(t, { prefix: sandbox })).pid, {}, /sees other files/);
});

await t.test('a script comes back under its own name, and a renamed program under its new one', async (t) => {
  const script = join(scratch(), 'my-daemon');
  writeFileSync(script, '#!/bin/bash\nread -r < <(exec sleep 30)\n', { mode: 0o755 });
  const pids = [start(t, [script]), start(t, ['bash', '-c', 'exec -a renamed sleep 605'])];
  await until('they run', () => pidsMatching(/^renamed 605|^sleep 30/).length === 2);
  for (const name of ['my-daemon', 'renamed']) {
    for (const round of [1, 2])
      t.equal((await gremlins(kill(name, 9, 0))).exitCode, 0, `${name}, round ${round}`);
  }
  t.same(pids.map(stateOf), [undefined, undefined]);
  t.equal(pidsMatching(/^renamed 605/).length, 1);
});

await t.test('without restartAfter it stays dead, and says so', async (t) => {
  const { target, pids } = await startServer(t);
  t.match(await gremlins([...kill(target, 'TERM'), '--', 'true']), {
    exitCode: 0,
    stderr: /this is not undone/,
  });
  t.same(pids(), []);
  t.same(await status(), []);
});

await t.test('one that survives its signal fails the fault, and is not doubled', async (t) => {
  const { pid, target, pids } = await startServer(t, { flags: ['--ignore-term'] });
  t.match(await gremlins(kill({ ...target, grace: 0.3 }, 'SIGTERM', 0)), {
    exitCode: 1,
    stderr: /survived SIGTERM/,
  });
  t.same(pids(), [pid]);

  t.equal(
    (await gremlins(fault('restartDaemons', [{ ...target, grace: 0.3 }]))).exitCode,
    0,
    'restartDaemons insists',
  );
  t.equal(stateOf(pid), undefined);
  t.equal(pids().length, 1);
});

await t.test('one that something else has restarted is not doubled', async (t) => {
  const command = ['sleep', '606'];
  const { running } = await hold(t, kill({ pid: start(t, command) }, 9, 600));
  const replacement = start(t, command);
  running.kill('SIGINT');
  t.equal((await running).exitCode, 130);
  t.same(pidsMatching(/^sleep 606/), [replacement]);
});

await t.test('identical twins all come back, killed together or apart', async (t) => {
  const twins = () => pidsMatching(/^sleep 607/);
  for (const _ of [1, 2, 3]) start(t, ['sleep', '607']);
  t.equal((await gremlins(kill({ args: 'sleep 607', choose: 'all' }, 9, 0))).exitCode, 0);
  t.equal(twins().length, 3);
  const [first, second] = twins();
  const holders = [await hold(t, kill({ pid: first }, 9, 600)), await hold(t, kill({ pid: second }, 9, 600))];
  for (const { running } of holders.reverse()) {
    running.kill('SIGINT');
    await running;
  }
  t.equal(twins().length, 3);
});

await t.test("restart: 'supervisor' waits for the supervisor", async (t) => {
  start(t, ['bash', '-c', 'while :; do sleep 608; sleep 0.4; done']);
  const before = await until('it runs', () => pidsMatching(/^sleep 608/)[0]);
  t.equal((await gremlins(kill({ pid: before, restart: 'supervisor' }, 9, 0))).exitCode, 0);
  t.equal(pidsMatching(/^sleep 608/).length, 1);
});

await t.test('a start command may detach the daemon, and its workers die with it', async (t) => {
  const server = await startServer(t, { flags: ['--workers=2'] });
  const workers = pidsMatching(new RegExp(`worker ${server.command[3]}`));
  t.equal(
    (await gremlins(kill({ port: server.port, start: ['setsid', '--fork', ...server.command] }, 9, 0)))
      .exitCode,
    0,
  );
  t.ok(server.listens());
  t.same(workers.map(stateOf), [undefined, undefined]);
});

await t.test('a restart that fails is exit 3, stays listed, and works when tried again', async (t) => {
  const server = await startServer(t);
  const allowed = join(scratch(), 'allowed');
  const start = ['sh', '-c', `test -e ${allowed} && exec "$@"`, 'sh', ...server.command];
  t.match(await gremlins(kill({ ...server.target, start }, 9, 0)), {
    exitCode: 3,
    stderr: /did not come back: .* exited with status 1/,
  });
  t.equal((await gremlins(['heal'])).exitCode, 3);
  t.match(await status(), [{ effect: 'kill' }]);
  writeFileSync(allowed, '');
  // It runs the same program and has no port yet, so until it exits it could be the daemon.
  const bystander = spawn(process.execPath, ['-e', 'setInterval(() => {}, 1e6)']);
  t.teardown(() => void bystander.kill());
  const healing = gremlins(['heal']);
  await until('heal waits', async () => (await status()).every(({ phase }) => phase === 'reverting'));
  bystander.kill();
  t.equal((await healing).exitCode, 0);
  t.equal(server.pids().length, 1);
  t.ok(server.listens());
});

await t.test('a second kill of one process is refused by naming the first', async (t) => {
  const { pid, target } = await startServer(t, { flags: ['--ignore-term'] });
  const first = gremlins(kill({ ...target, grace: 600 }, 'SIGTERM', 0));
  await until('the first is under way', async () => (await status()).length === 1);
  t.match(await gremlins(kill(target, 9, 0)), {
    exitCode: 1,
    stderr: /held by another fault: "kill .* with SIGTERM"/,
  });
  process.kill(pid, 'SIGKILL');
  t.equal((await first).exitCode, 0);
});

await t.test('a paused process acts on SIGTERM', async (t) => {
  const { target, listens } = await startServer(t);
  await hold(t, fault('pauseDaemons', [target], 600));
  t.equal((await gremlins(kill(target, 'SIGTERM', 0))).exitCode, 0);
  t.ok(listens());
});

await t.test(
  "a restart keeps a log that root opened and its scheduling, and gets none of gremlins' files",
  async (t) => {
    const folder = scratch();
    const log = openSync(join(folder, 'log'), 'w', 0o600);
    const prefix = ['nice', '-n', '7', 'taskset', '1', ...AS_NOBODY];
    const server = await startServer(t, { prefix, stdio: ['ignore', log, log] });
    const locked = ['bash', '-c', `exec 200>${folder}/lock; exec "$@"`, 'bash'];
    t.equal((await gremlins(kill(server.target, 9, 0), { prefix: locked })).exitCode, 0);
    const [again] = server.pids();
    t.match(readFileSync(join(folder, 'log'), 'utf8'), `listening as ${again}`);
    t.notOk(existsSync(`/proc/${again}/fd/200`));
    t.equal(getPriority(again), getPriority() + 7);
    t.match(procFile(again, 'status'), /Cpus_allowed_list:\t0\n/);
  },
);

await t.test('a daemon that has left its directory is started where its files are', async (t) => {
  const cwd = scratch();
  writeFileSync(join(cwd, 'leaves.js'), 'process.chdir("/"); setInterval(() => {}, 1e6);');
  const settled = (pid) => until('it has left', () => readlinkSync(`/proc/${pid}/cwd`) === '/' && pid);
  const pid = await settled(start(t, [process.execPath, 'leaves.js'], { cwd, env: { PWD: cwd } }));
  t.equal((await gremlins(kill({ pid }, 9, 0))).exitCode, 0);
  t.equal(pidsMatching(/leaves.js/).length, 1);

  const lost = await settled(start(t, [process.execPath, 'leaves.js'], { cwd, env: {} }));
  t.match(await gremlins(kill({ pid: lost }, 9, 0)), {
    exitCode: 1,
    stderr: /names leaves.js, which is not in/,
  });
  t.ok(isRunning(lost));
});

await t.test('a daemon that bound a low port as root and then gave root up is left alone', async (t) => {
  // Not in Node, some builds of which refuse setuid.
  const code =
    'import os, socket, time; s = socket.create_server(("", 81)); os.setgid(1); os.setuid(1); time.sleep(600)';
  const pid = start(t, ['/usr/bin/python3', '-c', code]);
  await until('it has given root up', () => /Uid:\t1\t/.test(procFile(pid, 'status')));
  t.match(await gremlins(kill({ pid }, 9, 0)), { exitCode: 1, stderr: /may not listen on port 81/ });
  t.ok(isRunning(pid));
});

await t.test('twins that differ only in their environment both come back', async (t) => {
  const code = 'require("net").createServer((s) => s.pipe(s).on("error", () => {})).listen(process.env.PORT)';
  for (const ports of [
    [7801, 7802],
    [40_001, 40_002],
  ]) {
    for (const port of ports)
      start(t, [process.execPath, '-e', code, `twins${ports}`], { env: { PORT: String(port) } });
    for (const port of ports) await reaches(0, '127.0.0.1', port);
    const [first, second] = ports.map(
      (port, index) => `faults.killDaemons([{ port: ${port} }], 9, ${index})`,
    );
    t.equal((await gremlins(['-f', `metafaults.all(${first}, ${second})`])).exitCode, 0);
    for (const port of ports) t.ok(await reaches(0, '127.0.0.1', port));
    t.equal(pidsMatching(new RegExp(`twins${ports}`)).length, 2);
  }
});

await t.test('a start script that is still at work when gremlins dies is not run again', async (t) => {
  const gate = join(scratch(), 'gate');
  const script = `(until test -e ${gate}; do read -t 0.05 <> <(:); done; exec sleep 640) &`;
  const running = gremlins(kill({ pid: start(t, ['sleep', '640']), start: ['bash', '-c', script] }, 9, 0));
  await until('the script waits', () => pidsMatching(/^\S*bash -c .until test/).length > 0);
  running.kill('SIGKILL');
  await until('the watchdog has it', async () => (await status()).some(({ owner }) => owner !== running.pid));
  writeFileSync(gate, '');
  await until('it is healed', async () => (await status()).length === 0);
  t.equal(pidsMatching(/^sleep 640/).length, 1);
});

await t.test(
  'a bystander does not pass for the restart, and the failure does not hold up the next run',
  async (t) => {
    const running = gremlins(
      kill({ pid: start(t, ['sleep', '641']), start: ['true'], startTimeout: 1 }, 9, 0),
    );
    await running.logged(/kill sleep/);
    const crowd = setInterval(() => start(t, ['sleep', '642']), 200);
    t.match(await running, { exitCode: 3, stderr: /not running again/ });
    clearInterval(crowd);
    await gremlins(['heal']);
    t.match(await gremlins(['-f', '() => {}']), { exitCode: 0, stderr: /Try again with: gremlins heal/ });
  },
);

await t.test('a paused process that survives its signal stays paused', async (t) => {
  const { pid, target } = await startServer(t, { flags: ['--ignore-term'] });
  await hold(t, fault('pauseDaemons', [target], 600));
  t.equal((await gremlins(kill({ ...target, grace: 0.1 }, 'SIGTERM', 0))).exitCode, 1);
  t.ok(await until('it is stopped', () => stateOf(pid) === 'T'));
});

await t.test('a daemon that is still coming back from one kill is skipped by another', async (t) => {
  const gate = join(scratch(), 'gate');
  writeFileSync(gate, '');
  const code = `const wait = () => require('fs').existsSync('${gate}') ? require('net').createServer((s) => s.pipe(s).on('error', () => {})).listen(7803) : setTimeout(wait, 20); wait()`;
  const pid = start(t, [process.execPath, '-e', code, 'gated']);
  await reaches(0, '127.0.0.1', 7803);
  rmSync(gate);
  const first = gremlins(kill({ pid }, 9, 0));
  const again = await until('it is launched', () =>
    pidsMatching(/^\S*node -e .* gated$/).find((each) => each !== pid),
  );
  t.match(await gremlins(kill({ pid: again }, 9, 0)), {
    exitCode: 1,
    stderr: /skipped: .* still coming back/,
  });
  writeFileSync(gate, '');
  t.equal((await first).exitCode, 0);
});
