// Follows the two pages as a reader would: a block that starts with a file's name is saved, and each `sh` block is run.
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { REGISTER } from '../helpers/explore.ts';
import { gremlins, readTrace } from '../helpers/gremlins.ts';
import { enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { run, SHARED_ROOT, start } from '../helpers/processes.ts';
import { listening } from '../helpers/proxy.ts';

enterLab();
const bin = scratch();
symlinkSync(join(SHARED_ROOT, 'bin/gremlins.js'), join(bin, 'gremlins'));

async function follow(page, cwd) {
  const outputs = [];
  for (const [, language, code] of readFileSync(join(ROOT, 'docs/guides', page), 'utf8').matchAll(
    /^```(\w+)\n(.*?)^```$/gms,
  )) {
    const file = code.match(/^(?:\/\/|#) (\S+)\n/)?.[1];
    if (file) writeFileSync(join(cwd, file), code);
    if (language === 'sh')
      outputs.push(await run(['bash', '-ec', code], { cwd, env: { PATH: `${bin}:${process.env.PATH}` } }));
  }
  return outputs;
}

await t.test('messages.md', async (t) => {
  start(t, ['redis-server', '--port', '6379', '--save', '']);
  await listening(6379);
  t.match(await follow('messages.md', scratch()), [
    /^42\n[\s\S]*faults\[0\] \(delay\) +1 run +\(1 messages\)/m,
    /^changed/m,
    /^PONG/m,
    /faults: \d+ run, 0 skipped, 0 failed/,
  ]);
});

await t.test('explore.md', async (t) => {
  const cwd = scratch();
  cpSync(REGISTER, join(cwd, 'examples/register'), { recursive: true });
  // On a loaded machine, a client may take longer to start than a step waits by default.
  const config = join(cwd, 'examples/register/drop.yml');
  writeFileSync(config, readFileSync(config, 'utf8').replace('idle: 0', 'idle: 0, step: 60, drain: 60'));
  t.match(await follow('explore.md', cwd), [
    /^failed in[\s\S]*reproduced: 2 of 2 times/,
    /^passed: 2 iterations/,
    /^passed: 1 iterations/,
  ]);
  const chosen = (name) =>
    readTrace(join(cwd, 'found', name)).events.filter(({ step, drain }) => step && !drain);
  const shrunk = chosen('failure.shrunk.jsonl');
  t.ok(shrunk.length <= 3 && chosen('failure.jsonl').length > 8);
  t.same(
    shrunk.flatMap((step) => (step.do ? `${step.do} ${step.when.type}` : [])),
    ['drop query'],
    'shrunk to its cause',
  );
  t.match(await gremlins(['replay', 'found/failure.shrunk.jsonl'], { cwd }), {
    exitCode: 1,
    stdout: /^followed/,
  });
});
