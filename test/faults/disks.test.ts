import {
  appendFileSync,
  chownSync,
  lchownSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { randomStream } from '../../src/core/random.ts';
import { faults } from '../../src/index.ts';
import { fault, freshState, gremlins, hold, journalFiles } from '../helpers/gremlins.ts';
import { inject } from '../helpers/inject.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { NOBODY, pidsMatching, run, start } from '../helpers/processes.ts';
import { enterOwnCgroups, smallDisk, tryToWrite } from '../helpers/resources.ts';
import { until } from '../helpers/wait.ts';

enterLab();
t.setTimeout(390_000);
enterOwnCgroups();
const df = async (path, column) =>
  Number.parseInt((await run(['df', '-B1', `--output=${column}`, path])).split('\n')[1], 10);

async function refuses(t, call, message, options = {}) {
  t.match(await gremlins(call, options), { exitCode: 1, stderr: message });
}

await t.test('root gets ENOSPC, also after another file is deleted, and can write afterwards', async (t) => {
  const memory = scratch();
  await run(['mount', '-t', 'tmpfs', '-o', 'size=8m', 'small', memory]);
  for (const path of [await smallDisk(t), memory]) {
    writeFileSync(join(path, 'old'), Buffer.alloc(2e6), { flush: true });
    const end = await inject(t, 'fillDisk', { path });
    t.equal(await tryToWrite(path), 'ENOSPC');
    rmSync(join(path, 'old'));
    await until('it is full again', async () => (await tryToWrite(path)) === 'ENOSPC');
    await end();
    t.equal(await tryToWrite(path), 'written');
    t.notMatch(readdirSync(path).join(), /gremlins/);
  }
});

await t.test('a fill stops at the level that df shows', async (t) => {
  const path = await smallDisk(t, 64);
  let end = await inject(t, 'fillDisk', { path, percent: 80 });
  t.ok(Math.abs((await df(path, 'pcent')) - 80) <= 1);
  await refuses(t, fault('fillDisk', { path, percent: 50, duration: 1 }), /that full already/);
  await end();
  end = await inject(t, 'fillDisk', { path, leave: '5MB' });
  t.ok(Math.abs((await df(path, 'avail')) - 5e6) < 1e5);
});

await t.test("a fill of the state folder's own disk is undone, however gremlins ends", async (t) => {
  const path = await smallDisk(t);
  const env = { GREMLINS_STATE_DIR: join(path, 'state') };
  for (const signal of ['SIGTERM', 'SIGKILL', 'SIGSTOP']) {
    const { running } = await hold(t, fault('fillDisk', { path, duration: signal === 'SIGSTOP' ? 2 : 600 }), {
      env,
    });
    running.kill(signal);
    await until('it is healed', () => journalFiles(env.GREMLINS_STATE_DIR).length === 0);
    t.equal(await tryToWrite(path), 'written', signal);
    t.same(readdirSync(path).sort(), ['lost+found', 'state']);
  }
});

await t.test('a fill is not taken for healed while its disk is not mounted', async (t) => {
  const path = await smallDisk(t);
  const { running } = await hold(t, fault('fillDisk', { path, duration: 600 }));
  await run(['mount', '-t', 'tmpfs', 'cover', path]);
  running.kill('SIGSTOP');
  for (const pid of [...pidsMatching(/^gremlins-watchdog/), running.pid]) process.kill(pid, 'SIGKILL');
  await running;
  t.match(await gremlins(['heal']), { exitCode: 3, stderr: /is not there. Mount it/ });
  await run(['umount', path]);
  t.match(await gremlins(['heal']), { exitCode: 0 });
  t.equal(await tryToWrite(path), 'written');
});

await t.test('a fill whose folder is renamed goes on, and is removed from there', async (t) => {
  const path = await smallDisk(t);
  const [data, aside] = [join(path, 'data'), join(path, 'aside')];
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    mkdirSync(data);
    writeFileSync(join(data, 'old'), Buffer.alloc(1e6), { flush: true });
    // Before the fill, so that the new name needs no new block.
    mkdirSync(aside);
    const { running } = await hold(t, fault('fillDisk', { path: data, duration: 600 }));
    renameSync(data, aside);
    rmSync(join(aside, 'old'));
    await until('it is full again', async () => (await tryToWrite(path)) === 'ENOSPC');
    running.kill(signal);
    await until('it is healed', () => journalFiles().length === 0);
    t.same(readdirSync(aside), [], signal);
    rmSync(aside, { recursive: true });
  }
});

await t.test('a fill whose filler is removed fails, and says so', async (t) => {
  const path = join(await smallDisk(t), 'data');
  mkdirSync(path);
  const { running } = await hold(t, fault('fillDisk', { path, percent: 80, duration: 600 }));
  rmSync(path, { recursive: true });
  t.match(await running, { exitCode: 1, stderr: /was removed, so the disk is no longer full/ });
  t.same(journalFiles(), []);
});

await t.test('a path is never taken for another file system than its own', async (t) => {
  const [disk, outer] = [await smallDisk(t), scratch()];
  const plan = async (name, path) =>
    (await gremlins([...fault(name, { path, duration: 1 }), '--dry-run'])).stdout;
  for (const folder of [disk, outer]) writeFileSync(join(folder, 'file'), '');
  await run(['mount', '--bind', join(disk, 'file'), join(outer, 'file')]);
  t.match(await plan('fillDisk', join(outer, 'file')), /is not a folder/);

  await run(['mount', '--mkdir', '--bind', disk, join(outer, 'inner')]);
  await run(['mount', '-t', 'tmpfs', 'cover', outer]);
  mkdirSync(join(outer, 'inner'));
  t.match(await plan('freezeDisk', join(outer, 'inner')), /is on tmpfs/, 'a hidden mount does not count');

  const volume = scratch();
  await run(['mount', '--bind', join(disk, 'lost+found'), volume]);
  t.match(await plan('freezeDisk', volume), /fsfreeze --freeze/);
  const inContainer = [
    'unshare',
    '--mount',
    'sh',
    '-ec',
    'umount "$0" "$1" "$1/inner"; shift; exec "$@"',
    disk,
    outer,
  ];
  const { stdout } = await gremlins([...fault('freezeDisk', { path: volume, duration: 1 }), '--dry-run'], {
    prefix: inContainer,
  });
  t.match(stdout, /only a part is mounted here/);
});

await t.test('a freeze refuses the root, the state folder and what another has frozen', async (t) => {
  const path = await smallDisk(t);
  // As a dry run, so that a broken guard could do no harm.
  t.match(
    (await gremlins([...fault('freezeDisk', { path: '/etc', duration: 1 }), '--dry-run'])).stdout,
    /the root file system/,
  );
  const freeze = fault('freezeDisk', { path, duration: 0.1 });
  await refuses(t, freeze, /with the state folder/, { env: { GREMLINS_STATE_DIR: join(path, 'state') } });
  await refuses(t, [...freeze, '--trace', join(path, 'trace')], /trace, which gremlins itself writes to/);
  await run(['fsfreeze', '--freeze', path]);
  await refuses(t, freeze, /frozen already, and not by gremlins/);
  t.equal(await tryToWrite(path, 0.2), 'waiting', 'and leaves that frozen');
});

await t.test('one run can fill a disk and freeze it', async (t) => {
  const path = await smallDisk(t);
  const [fill, freeze] = [
    fault('fillDisk', { path, duration: 1 })[1],
    fault('freezeDisk', { path, duration: 1 })[1],
  ];
  const both = `metafaults.all(${fill}, metafaults.sequence((ctx) => ctx.sleep(0.5), ${freeze}))`;
  t.match(await gremlins(['-f', both]), { exitCode: 0 });
  const midFill = ['sh', '-c', 'exec "$@" 9>"$0/.gremlins-fill-other"', path];
  t.match(
    await gremlins(['-f', freeze, '--dry-run'], { prefix: midFill }),
    { exitCode: 0 },
    'a filler is no log',
  );
  t.equal(await tryToWrite(path), 'written');
});

await t.test("a slow disk holds the target's writes to the rate, and not its neighbour's", async (t) => {
  const [path, folder] = [await smallDisk(t), scratch()];
  const write = 'dd if=/dev/zero of="$0/$$" bs=64k count=32 oflag=direct 2>"$1/$$"';
  const [pid, twin] = [write, `while ${write}; do sleep 1; done`].map((script) =>
    start(t, ['sh', '-c', `until [ -e "$1/go" ]; do sleep 0.1; done; ${script}`, path, folder]),
  );
  await inject(t, 'slowDisk', { targets: { pid }, rate: '1MiB/s' });
  writeFileSync(join(folder, 'go'), '');
  const secondsOf = (writer) =>
    until(
      'it has written',
      () =>
        readdirSync(folder).includes(String(writer)) &&
        readFileSync(join(folder, String(writer)), 'utf8').match(/copied, ([\d.e-]+)/)?.[1],
    );
  // A busy machine can slow any one write, so the neighbour writes until it has been quick.
  const slow = await secondsOf(pid);
  t.ok(slow >= 1.8, `2 MiB took ${slow} s`);
  t.ok(await until('its neighbour is quick', async () => (await secondsOf(twin)) < 1));
});

await t.test('damage follows the seed, and restore takes it back, newest first', async (t) => {
  freshState();
  const path = join(scratch(), 'wal');
  const content = Buffer.from(Array.from({ length: 20_000 }, (_, index) => index % 251));
  const damage = async (seed) => {
    const calls = [
      ...fault('corruptFile', { path, bytes: '10kB' }),
      ...fault('truncateFile', { path, bytes: 11_000 }),
      ...fault('truncateFile', { path }),
    ];
    t.match(await gremlins([...calls, '--seed', seed]), { exitCode: 0, stderr: /not undone/ });
    const damaged = readFileSync(path);
    t.match(await gremlins(['restore', path]), {
      exitCode: 0,
      stdout: /cut.*\n.*11000 bytes cut.*\n.*10000 bytes corrupted/,
    });
    t.ok(readFileSync(path).equals(content));
    return damaged;
  };
  writeFileSync(path, content);
  const first = await damage('1');
  t.ok(first.length < 9000 && first.length >= 9000 - 4096);
  t.ok(first.equals(await damage('1')));
  t.notOk(first.equals(await damage('2')));
  t.match((await gremlins(['restore'])).stdout, /nothing to restore/);
});

await t.test('restore does not overwrite what was written since', async (t) => {
  const path = join(scratch(), 'log');
  writeFileSync(path, 'one two');
  await gremlins(fault('truncateFile', { path, bytes: 3 }));
  writeFileSync(path, 'new', { flag: 'a' });
  t.match(await gremlins(['restore', '--all']), { exitCode: 1, stderr: /has changed at that place/ });
  t.equal(readFileSync(path, 'utf8'), 'one new');
  t.match(await gremlins(['restore', '--forget', path]), { exitCode: 0, stdout: /forgot/ });
  t.match(await gremlins(['restore', path]), { exitCode: 2, stderr: /nothing is saved/ });
});

await t.test('restore does not write to a new file that has the name and the inode of the old', async (t) => {
  freshState();
  const path = join(await smallDisk(t), 'log');
  writeFileSync(path, 'one two');
  const { ino } = statSync(path);
  await gremlins(fault('truncateFile', { path, bytes: 3 }));
  rmSync(path);
  writeFileSync(path, 'new ');
  t.equal(statSync(path).ino, ino);
  t.match(await gremlins(['restore', path]), { exitCode: 1, stderr: /has been replaced/ });
  t.equal(readFileSync(path, 'utf8'), 'new ');
});

await t.test(
  'a log that grows while its end is saved loses only the bytes that were asked for',
  async (t) => {
    freshState();
    const path = join(scratch(), 'log');
    writeFileSync(path, 'one two');
    const { effect } = faults.truncateFile.definition;
    const ctx = {
      id: 'growing',
      random: randomStream(1, 'log'),
      draw: (_name, choose) => choose(),
      note: () => appendFileSync(path, ' three'),
    };
    await effect.apply((await effect.prepare({ path, bytes: 3 }, ctx)).state, ctx);
    t.equal(readFileSync(path, 'utf8'), 'one two th');
    t.match(await gremlins(['restore', path]), { exitCode: 0 });
    t.equal(readFileSync(path, 'utf8'), 'one two three');
  },
);

await t.test("only a regular file is damaged, and never through another user's link", async (t) => {
  const folder = scratch();
  const at = (name) => join(folder, name);
  mkdirSync(at('real'));
  writeFileSync(at('real/file'), 'whole');
  symlinkSync(at('real/file'), at('link'));
  symlinkSync(at('real'), at('theirs'));
  lchownSync(at('theirs'), NOBODY, NOBODY);
  await run(['mkfifo', at('pipe')]);
  const problems = {
    real: /not a regular file/,
    pipe: /not a regular file/,
    link: /symbolic link/,
    absent: /does not exist/,
    'theirs/file': /link of user 65534/,
  };
  for (const [name, message] of Object.entries(problems))
    await refuses(t, fault('corruptFile', { path: at(name) }), message);
  await refuses(t, fault('truncateFile', { path: at('real/file'), bytes: 6 }), /has 5 bytes, too few for 6/);
  t.equal(readFileSync(at('real/file'), 'utf8'), 'whole');
  chownSync(at('real/file'), NOBODY, NOBODY);
  t.match(await gremlins(fault('corruptFile', { path: at('theirs/file'), offset: 0 })), { exitCode: 0 });
  t.match(readFileSync(at('real/file'), 'latin1'), /^[^w]hole$/);
});
