// Daemons as people start them by hand: behind wrappers and start scripts.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fault, gremlins } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import {
  listensOn,
  pidsMatching,
  procFile,
  run,
  SHARED_NODE,
  start,
  succeeds,
} from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const cwd = scratch();
const file = (name, text) => writeFileSync(join(cwd, name), text, { mode: 0o755 });
const listen = (port) => `require('net').createServer().listen(${port});`;
const serving = (pattern, port) =>
  until(`port ${port} is served`, () => pidsMatching(pattern).find((pid) => listensOn(pid, port)));
const kill = (target, seconds = 0, options = {}) =>
  gremlins(fault('killDaemons', [target], 'SIGKILL', seconds), { cwd, ...options });
const passed = { exitCode: 0 };

await t.test("a kill by a wrapper's pid file takes the server down, and both come back", async (t) => {
  file('wrapped.js', listen(7001));
  file('wrapper.sh', `echo $$ >wrapper.pid\n${SHARED_NODE} wrapped.js\necho stopped\n`);
  start(t, ['bash', 'wrapper.sh'], { cwd });
  const before = await serving(/node wrapped.js/, 7001);
  t.match(await kill({ pidFile: 'wrapper.pid' }), passed);
  t.same(
    pidsMatching(/node wrapped.js/).map((pid) => pid !== before && listensOn(pid, 7001)),
    [true],
  );
  t.equal(pidsMatching(/^bash wrapper.sh/).length, 1);
});

await t.test('a script behind env is found by its name', async (t) => {
  file('my-server', `#!/usr/bin/env node\n${listen(7002)}`);
  const pid = start(t, [join(cwd, 'my-server')]);
  await serving(/my-server/, 7002);
  t.match(await kill('my-server'), { ...passed, stdout: `my-server (pid ${pid})` });
});

await t.test('a start script is not handed its own exports, but keeps what its caller gave it', async (t) => {
  mkdirSync(join(cwd, 'bin'));
  mkdirSync(join(cwd, 'conf'));
  file(
    'conf/db-env.sh',
    'export DB_OPTS="$DB_OPTS -agent"\nexport PATH=/opt/db:$PATH\nexport ROLE=$' + '{ROLE:-none}\n',
  );
  file('piling.js', listen(7003));
  file('bin/start', `#!/bin/sh\n. conf/db-env.sh\nexec ${SHARED_NODE} piling.js\n`);
  start(t, ['bin/start'], { cwd, env: { PATH: '/usr/bin', ROLE: 'primary' } });
  await serving(/piling.js/, 7003);
  for (const _ of [1, 2, 3])
    t.match(await kill({ port: 7003, start: ['bin/start'] }), {
      ...passed,
      stderr: /appends to DB_OPTS, and/,
    });
  const environment = procFile(await serving(/piling.js/, 7003), 'environ').split('\0');
  t.same(environment.filter((entry) => /^(DB_OPTS|ROLE|PATH)=/.test(entry)).sort(), [
    'DB_OPTS= -agent',
    'PATH=/opt/db:/opt/db:/usr/bin',
    'ROLE=primary',
  ]);
});

await t.test('Redis with a relative dir is restarted from the folder above it', async (t) => {
  const home = scratch();
  mkdirSync(join(home, 'data'));
  writeFileSync(join(home, 'redis.conf'), 'dir ./data\nappendonly yes\nappendfsync always\n');
  writeFileSync(join(home, 'sentinel.conf'), 'port 26379\n');
  start(t, ['redis-server', 'redis.conf'], { cwd: home });
  const sentinel = start(t, ['redis-server', 'sentinel.conf', '--sentinel'], { cwd: home });
  await until('it takes a write', () => succeeds(['redis-cli', '-e', 'set', 'kept', 'yes']));
  await until('the sentinel listens', () => listensOn(sentinel, 26_379));
  t.match(
    await gremlins(['-m', 'redis', '-f', 'restart'], { env: { REDIS_CONF: join(home, 'redis.conf') } }),
    passed,
  );
  t.equal(await until('it has loaded', () => run(['redis-cli', '-e', 'get', 'kept']).catch(() => '')), 'yes');
  t.ok(listensOn(sentinel, 26_379), 'the sentinel is not taken for the server');
});

await t.test('output that went to a pipe is kept, and the log says where', async (t) => {
  file('talker.js', `console.log('hello from', process.pid); ${listen(7004)}`);
  start(t, [SHARED_NODE, 'talker.js'], { cwd, stdio: ['ignore', 'pipe', 'pipe'] });
  await serving(/talker.js/, 7004);
  const { stderr } = await kill({ port: 7004 });
  t.equal(
    readFileSync(stderr.match(/output goes to (\S+)/)[1], 'utf8'),
    `hello from ${await serving(/talker.js/, 7004)}\n`,
  );
});

await t.test('a downtime far shorter than was asked for fails the fault', async (t) => {
  file('eager.js', listen(7005));
  start(t, ['bash', '-c', `while :; do ${SHARED_NODE} eager.js; sleep 0.2; done`], { cwd });
  for (const more of [{}, { restart: 'supervisor' }]) {
    await serving(/^\S*node eager.js/, 7005);
    t.match(await kill({ port: 7005, ...more }, 600), {
      exitCode: 1,
      stderr: /again after .*, where it was to be down for 10m/,
    });
    t.equal(pidsMatching(/^\S*node eager.js/).length, 1);
  }
});
