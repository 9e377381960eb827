import {
  appendFileSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { faults, triggers } from '../../src/index.ts';
import { clusterModule, startDaemon } from '../helpers/cluster.ts';
import { gremlins } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { isStopped, openFiles, pidsMatching, run, start } from '../helpers/processes.ts';
import { startProfile } from '../helpers/profile.ts';
import { bootSystemd } from '../helpers/systemd.ts';
import { until } from '../helpers/wait.ts';

enterLab();

async function watch(t, before, path = join(scratch(), 'app.log')) {
  if (before !== undefined) writeFileSync(path, before);
  const seen = [];
  const profile = startProfile(
    t,
    triggers.LogWatch(path, /^hit (?<what>\w+)$/g, ({ match }) => seen.push(match.groups.what)),
  );
  await profile.logged(/^watching/);
  const saw = async (words, title) => {
    await until(`it has seen ${words}`, () => seen.at(-1) === words.split(' ').at(-1));
    t.equal(seen.splice(0).join(' '), words, title);
  };
  return { ...profile, path, saw, add: (text) => appendFileSync(path, text) };
}

await t.test('only new lines count, whole, and with either ending', async (t) => {
  const { add, saw } = await watch(t, 'hit old\nbegun earlier: ');
  add('hit rest\nmiss\nhit a\r\nhit b\nhit sp');
  await saw('a b');
  add('lit\n');
  await saw('split');
});

await t.test('a rename is followed, and the old file read until its writer has moved on', async (t) => {
  const { path, add, saw, stop } = await watch(t, '');
  const descriptors = () => openFiles(process.pid).filter((file) => file.startsWith(path)).length;
  t.equal(descriptors(), 1);
  add('hit last\n');
  renameSync(path, `${path}.1`);
  add('hit first\n');
  await saw('last first');
  appendFileSync(`${path}.1`, 'hit late\n');
  await saw('late');
  for (let turn = 0; turn < 20; turn++) {
    rmSync(path);
    add(`hit n${turn}\n`);
    await saw(`n${turn}`);
  }
  t.ok(descriptors() <= 8, 'old files are closed');
  await stop();
  t.equal(descriptors(), 0);
});

await t.test('a truncation is followed', async (t) => {
  const { path, add, saw } = await watch(t, 'hit old\n'.repeat(100));
  truncateSync(path);
  add('hit shorter\n');
  await saw('shorter');
  writeFileSync(path, `hit regrown\n${'filler\n'.repeat(100)}hit longer\n`);
  await saw('regrown longer', 'also when the file has outgrown its old size meanwhile');

  const writer = openSync(path, 'w');
  writeSync(writer, `${'filler\n'.repeat(20_000)}hit before\n`);
  await saw('before');
  truncateSync(path);
  writeSync(writer, 'hit hole\n');
  await saw('hole', 'and when its writer does not append');
});

await t.test(
  'a file and folder that do not exist yet are read from their start; so is a moved link',
  async (t) => {
    const { path, saw } = await watch(t, undefined, join(scratch(), 'later/current'));
    mkdirSync(dirname(path));
    for (const name of ['monday', 'tuesday']) {
      writeFileSync(join(dirname(path), name), `hit ${name}\n`);
      rmSync(path, { force: true });
      symlinkSync(name, path);
      await saw(name);
    }
  },
);

await t.test('a line pauses a process, and a flood of lines meanwhile is skipped and counted', async (t) => {
  const [path, pid] = [join(scratch(), 'app.log'), start(t, ['sleep', '1000'])];
  let done = false;
  const { events, stop } = startProfile(
    t,
    triggers.LogWatch(path, 'leader (1.0)', faults.pauseDaemons([{ pid }], 600)),
    triggers.LogWatch(path, 'x', () => {
      done = true;
    }),
  );
  await until('both watch', () => events.filter(({ message }) => /^watching/.test(message)).length === 2);
  appendFileSync(path, `leader 1-0\n${'now leader (1.0)\n'.repeat(50_001)}${'filler\n'.repeat(50_000)}x\n`);
  await until('it is paused, and all is read', () => isStopped(pid) && done);
  await stop();
  const skips = events
    .filter(({ type }) => type === 'skip')
    .map(({ reason }) => Number(reason.match(/(\d+) more/)?.[1] ?? 1));
  t.equal(
    skips.reduce((sum, count) => sum + count),
    50_000,
  );
  t.ok(skips.length < 500, `in ${skips.length} events`);
});

// Together, as the first is mostly waiting.
t.jobs = 2;
t.test('lines that were written during a stall are not caught up on', async (t) => {
  const path = join(scratch(), 'app.log');
  const module = clusterModule(
    `export const profile = [triggers.LogWatch('${path}', /hit \\w+/, () => {})];`,
  );
  const { daemon } = await startDaemon(t, ['-p', module], { ready: /watching/ });
  daemon.kill('SIGSTOP');
  appendFileSync(path, 'hit stale\n');
  await setTimeout(5100);
  daemon.kill('SIGCONT');
  await daemon.logged(/skipped: the line was written while gremlins was stalled/);
  const writer = setInterval(() => appendFileSync(path, 'hit fresh\n'), 100);
  t.teardown(() => clearInterval(writer));
  t.equal((await daemon.logged(/matched '(.*)'/))[1], 'hit fresh');
});

t.test("a unit's journal", async (t) => {
  const { root, inside, enter } = await bootSystemd(t);
  // The unit lives until journald has its line, which is then known to be that unit's.
  const script = 'cat /etc/text; until journalctl --unit=%n | grep -qf /etc/text; do sleep 0.05; done';
  const say = async (unit, text) => {
    writeFileSync(
      `${root}/etc/systemd/system/${unit}.service`,
      `[Service]\nType=oneshot\nTimeoutStartSec=60\nExecStart=/bin/sh -c "${script}"\n`,
    );
    writeFileSync(`${root}/etc/text`, `${text}\n`);
    await inside(['systemctl', 'start', unit]);
  };
  await say('talker', 'hit old');
  const profile = "['talker', 'newcomer'].map((unit) => triggers.LogWatch({ unit }, /hit \\w+/, () => {}))";
  const daemon = gremlins(['-p', profile], { prefix: enter });
  await daemon.logged(/(watching the journal.*){2}/s);
  await say('stranger', 'hit foreign');
  await say('talker', 'hit new');
  await say('newcomer', 'hit first');
  const [log] = await daemon.logged(/^(?=.*hit new)(?=.*hit first).*/s);
  t.equal(log.match(/matched/g).length, 2, 'its new lines alone', { log });

  const followers = () => pidsMatching(/journalctl .*--follow/);
  t.equal(followers().length, 2);
  process.kill(Number(await run(['ps', '-o', 'ppid=', '-p', `${followers()[0]}`])), 'SIGKILL');
  await until('journalctl has gone with gremlins', () => followers().length === 0);
});

t.test('bad input', async (t) => {
  const fault = () => {};
  t.throws(() => triggers.LogWatch('a.log', '', fault), /pattern: expected some text or a RegExp/);
  t.throws(() => triggers.LogWatch({ unit: '--all' }, 'x', fault), /expected the name of a systemd unit/);
  t.throws(() => triggers.LogWatch(5, 'x', fault), /path: expected a file's path/);
  await t.rejects(
    startProfile(t, triggers.LogWatch(scratch(), 'x', fault)).logged(/watching/),
    /is not a regular file/,
  );
  for (const path of [join(scratch(), '*.log'), '~/db.log'])
    await t.rejects(startProfile(t, triggers.LogWatch(path, 'x', fault)).logged(/watching/), /not expanded/);
  await t.rejects(
    startProfile(t, triggers.LogWatch({ unit: 'a' }, 'x', fault)).logged(/watching/),
    /systemd is not running/,
  );
});
