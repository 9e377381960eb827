import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { gremlins, readTrace, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { AS_NOBODY, pidsMatching, procFile, run, start, succeeds } from '../helpers/processes.ts';
import { exercise } from './exercise.ts';

enterLab();
const folder = scratch(0o777);
const configuration = join(folder, 'redis.conf');
writeFileSync(
  configuration,
  `dir ${folder}\nappendonly yes\nappendfsync always\ndaemonize yes\npidfile ${folder}/pid\n`,
);
start(t, [...AS_NOBODY, 'redis-server', configuration]);
const isServing = (_index, seconds) =>
  succeeds(['redis-cli', '-e', 'incr', 'count'], { timeout: seconds * 1000 });

await t.test("the redis profile's faults", (t) =>
  exercise(t, 'redis', { isServing, optionsFor: () => ({ env: { REDIS_CONF: configuration } }) }),
);

await t.test('without a way to restart it, Redis is left alone', async (t) => {
  t.match(await gremlins(['-m', 'redis', '-f', 'kill_short']), {
    exitCode: 1,
    stderr: /overwritten its command line/,
  });
  t.ok(await isServing(0, 20));
});

await t.test("a user's module kills and pauses it, in order", async (t) => {
  await run(['redis-cli', 'set', 'kept', 'yes']);
  const module =
    writeModule(`const db = { name: 'redis-server', start: ['redis-server', '${configuration}'] };
export const db_kill = faults.killDaemons([db], 'SIGKILL', 0.2);
export const db_pause = faults.pauseDaemons([db], '500ms');`);
  const result = await gremlins(['-m', module, '-f', 'mine.db_kill', '-f', 'mine.db_pause']);
  t.equal(result.exitCode, 0);
  const [killed, paused] = readTrace(result)
    .events.filter(({ type }) => type === 'applied')
    .map(({ hits }) => hits[0].pids[0]);
  t.not(paused, killed);
  t.same(pidsMatching(/^\S*redis-server /), [paused]);
  t.match(procFile(paused, 'status'), /Uid:\t65534/);
  t.equal(await run(['redis-cli', 'get', 'kept']), 'yes');
});
