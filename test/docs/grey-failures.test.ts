import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fault, gremlins, readTrace } from '../helpers/gremlins.ts';
import { addressOf, enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { run, SHARED_ROOT } from '../helpers/processes.ts';
import { networkState } from '../helpers/traffic.ts';

enterLab(1);
t.setTimeout(390_000);
const page = readFileSync(join(ROOT, 'docs/guides/grey-failures.md'), 'utf8');
const before = await networkState();

await t.test('the examples run', async (t) => {
  const cwd = scratch();
  symlinkSync(join(SHARED_ROOT, 'bin/gremlins.js'), join(cwd, 'gremlins'));
  for (const [, language, code] of page.matchAll(/^```(\w+)\n(.*?)^```$/gms)) {
    if (language === 'ts') writeFileSync(join(cwd, code.match(/^\/\/ (\S+)/)[1]), code);
    else
      await t.resolves(
        run(['bash', '-ec', code], { cwd, env: { PATH: `${cwd}:${process.env.PATH}` } }),
        code.split('\n')[0],
      );
  }
});

await t.test("the flaky-node profile's network faults take hold with no configuration", async (t) => {
  const calls = ['lossy', 'slow', 'narrow', 'no_dns'];
  const { exitCode, stderr } = await gremlins([
    '-m',
    'gremlins.profiles.flaky-node',
    '-f',
    ...calls,
    '--',
    'true',
  ]);
  t.equal(exitCode, 0, stderr);
  t.match(await gremlins(['-m', 'gremlins.profiles.flaky-node', '-f', 'reset']), { exitCode: 0 });
  t.equal(await networkState(), before);
});

await t.test('a grey failure replays from its trace', async (t) => {
  const path = join(scratch(), 'trace.jsonl');
  await gremlins([
    ...fault('limitBandwidth', { rate: '1mbit', peers: addressOf(1), duration: 0.1 }),
    '--trace',
    path,
  ]);
  const summaries = (trace) =>
    readTrace(trace).events.flatMap(({ type, summary }) => (type === 'applied' ? summary : []));
  t.same(summaries(await gremlins(['replay', path])), ['limit traffic to 1 Mbit/s to and from 10.77.0.1']);
});

await t.test('doctor tries each mechanism, and changes nothing', async (t) => {
  const { stdout } = await gremlins(['doctor']);
  for (const ability of [
    'lose packets',
    'limit bandwidth',
    'delay packets',
    'isolate a process',
    'freeze a disk',
  ])
    t.match(stdout, new RegExp(`^yes +${ability}`, 'm'));
  t.match(stdout, /^no +skew the clock +this is a container/m);
  t.equal(await networkState(), before);
});
