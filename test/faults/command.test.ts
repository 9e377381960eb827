import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fault, gremlins, hold } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { pidsMatching } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const command = (options) => fault('command', options);

await t.test('arguments stay text', async (t) => {
  const cwd = scratch();
  const name = 'a b; $(touch hacked) `c` *\n';
  t.match(await gremlins(command({ run: ['touch', name] }), { cwd }), {
    exitCode: 0,
    stderr: /this is not undone/,
  });
  t.ok(existsSync(join(cwd, name)));
  t.notOk(existsSync(join(cwd, 'hacked')));
});

await t.test("another user gets neither root's ids nor root's environment", async (t) => {
  const cwd = scratch(0o777);
  const env = { SECRET: 'hunter2', JAVA_HOME: '/opt/java' };
  await gremlins(command({ run: ['sh', '-c', '{ id -u; id -G; env; } >seen'], user: 'nobody' }), {
    cwd,
    env,
  });
  const seen = readFileSync(join(cwd, 'seen'), 'utf8');
  t.match(seen, /^65534\n65534\n.*JAVA_HOME/s);
  t.notMatch(seen, /hunter2/);
});

await t.test('a command that fails half-way is undone', async (t) => {
  const cwd = scratch();
  const result = await gremlins(
    command({ run: ['sh', '-c', 'touch half; exit 7'], undo: ['rm', 'half'], duration: 600 }),
    { cwd },
  );
  t.match(result, { exitCode: 1, stderr: /exited with status 7/ });
  t.notOk(existsSync(join(cwd, 'half')));
});

await t.test('an undo that cannot be found is refused before anything runs', async (t) => {
  const cwd = scratch();
  t.match(await gremlins(command({ run: ['touch', 'x'], undo: ['no-such-undo'] }), { cwd }), {
    exitCode: 1,
    stderr: /no-such-undo was not found/,
  });
  t.notOk(existsSync(join(cwd, 'x')));
});

await t.test('one that hangs is ended at its time-out', async (t) => {
  t.match(await gremlins(command({ run: ['sleep', '610'], undo: ['true'], timeout: 0.2 })), {
    exitCode: 1,
    stderr: /did not finish within 200ms/,
  });
  t.same(pidsMatching(/^sleep 610/), []);
});

await t.test('with no undo, the running command is the fault, and ends with all its children', async (t) => {
  const run = ['sh', '-c', 'setsid sleep 611 & sleep 611 & sleep 611'];
  t.equal((await gremlins(command({ run, duration: 0.2 }))).exitCode, 0);
  t.same(pidsMatching(/sleep 611/), []);

  const { running } = await hold(t, command({ run, duration: 600 }));
  running.kill('SIGKILL');
  t.ok(await until('the watchdog ends it', () => pidsMatching(/sleep 611/).length === 0));
  t.match(await gremlins(command({ run: ['sh', '-c', 'sleep 0.3; exit 5'], duration: 600 })), {
    exitCode: 1,
    stderr: /status 5/,
  });
});

await t.test('after a crash, commands are undone newest first', async (t) => {
  const cwd = scratch();
  const step = (name, wait) =>
    `faults.command(${JSON.stringify({ run: ['true'], undo: ['sh', '-c', `sleep ${wait}; echo ${name} >>order`], duration: 600 })})`;
  const running = gremlins(['-f', `metafaults.during(${step('outer', 0)}, ${step('inner', 0.3)})`], { cwd });
  await running.logged(/run true.*run true/s);
  running.kill('SIGKILL');
  const read = () => (existsSync(join(cwd, 'order')) ? readFileSync(join(cwd, 'order'), 'utf8') : '');
  await until('both are undone', () => read().length === 12);
  t.equal(read(), 'inner\nouter\n');
});
