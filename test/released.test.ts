// The files in fixtures/released were written by release 0.1.0, in /run/released, and must never be edited.
import {
  chmodSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { freshState, gremlins, journalFiles, status } from './helpers/gremlins.ts';
import { enterLab } from './helpers/lab.ts';
import { fixture, start } from './helpers/processes.ts';

enterLab(1);
const cwd = '/run/released';
cpSync(fixture('released'), cwd, { recursive: true });

function stateWith(part) {
  const state = freshState();
  cpSync(join(cwd, part), join(state, part), { recursive: true });
  chmodSync(state, 0o700);
  return state;
}

function edit(file, change) {
  writeFileSync(file, change(readFileSync(file, 'latin1')), 'latin1');
}

for (const when of ['an earlier boot', 'this boot']) {
  await t.test(`a journal from ${when} is listed and healed`, async (t) => {
    stateWith('journal');
    const boot = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
    const own = (kind) => readlinkSync(`/proc/self/ns/${kind}`).replace(/\D/g, '');
    const here = (text) =>
      text
        .replace(/00000000[-0]{28}/g, boot)
        .replace(/"(pid|net|mnt)":"\d+"/g, (_, kind) => `"${kind}":"${own(kind)}"`);
    if (when === 'this boot') for (const file of journalFiles()) edit(file, here);
    writeFileSync(join(cwd, 'mark'), '');
    t.same((await status()).map(({ effect, phase }) => `${effect} ${phase}`).sort(), [
      'command holding',
      'cut-peers holding',
      'pause holding',
    ]);
    t.match(await gremlins(['heal']), { exitCode: 0, stdout: /healed: run touch/ });
    t.notOk(existsSync(join(cwd, 'mark')), "the command's undo ran");
    t.same(journalFiles(), []);
  });
}

await t.test('saved originals are put back', async (t) => {
  const folder = join(stateWith('originals'), 'originals');
  // The copy is another file than the one that was damaged.
  const { ino, birthtimeMs } = statSync(join(cwd, 'data'));
  for (const name of readdirSync(folder))
    edit(join(folder, name), (text) =>
      text.replace(/"inode":"\d+"/, `"inode":"${ino}"`).replace(/"born":[\d.]+/, `"born":${birthtimeMs}`),
    );
  t.match(await gremlins(['restore', '--all']), { exitCode: 0, stdout: /2 bytes corrupted.*6 bytes cut/s });
  t.equal(readFileSync(join(cwd, 'data'), 'utf8'), 'one\ntwo\nthree\n');
});

await t.test("a run's trace is reported, and its seals still let it be replayed and shrunk", async (t) => {
  stateWith('seal-key');
  start(t, ['sleep', '600']);
  t.match((await gremlins(['report', 'run.jsonl'], { cwd })).stdout, /^Failed.*faults: 3 run/s);
  const judges = ['--reset', 'rm -f ran', '--check', 'test ! -e ran'];
  t.match(await gremlins(['replay', 'run.jsonl', ...judges], { cwd }), {
    exitCode: 1,
    stdout: /faults: 3 run.*check: failed/s,
  });
  t.match(await gremlins(['shrink', 'run.jsonl', ...judges, '--repeat', '0'], { cwd }), {
    exitCode: 0,
    stdout: /to 1 fault.*"touch","ran"/s,
  });
  rmSync(join(process.env.GREMLINS_STATE_DIR, 'seal-key'));
  t.match(await gremlins(['replay', 'run.jsonl', ...judges], { cwd }), {
    exitCode: 2,
    stderr: /run touch ran/,
  });
});

await t.test(
  "an exploration's trace is reported and replayed, and its config still finds the failure",
  async (t) => {
    stateWith('seal-key');
    t.match(
      (await gremlins(['report', 'explore.jsonl'], { cwd })).stdout,
      /hello.*the check, test -e heard/s,
    );
    t.match(await gremlins(['replay', 'explore.jsonl'], { cwd }), {
      exitCode: 1,
      stdout: /followed 1 of 1 steps\nfailed again/,
    });
    t.match(await gremlins(['explore', 'explore.yml', '--seed', '1'], { cwd }), {
      exitCode: 1,
      stdout: /failed in iteration \d/,
    });
  },
);
