import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { REGISTER, scripted, writeFile } from '../helpers/explore.ts';
import { gremlins, readTrace } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { isStopped, pidsMatching } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();

const folder = scratch();
cpSync(REGISTER, folder, { recursive: true });

// The full search, over ten seeds, is in planted-bugs.long.ts, and docs.test.ts finds and shrinks the third.
for (const bug of ['reorder', 'crash']) {
  await t.test(`the ${bug} bug is found and replayed`, async (t) => {
    const out = join(folder, bug);
    const failure = join(out, 'failure.jsonl');
    const text = readFileSync(join(folder, `${bug}.yml`), 'utf8');
    const config = writeFile(
      'once.yml',
      text
        .replace('iterations: 200', 'iterations: 200, replays: 1')
        .replace('idle: 0', 'idle: 0, step: 60, drain: 60'),
      folder,
    );
    t.match(await gremlins(['explore', config, '--seed', '1', '--out', out]), {
      exitCode: 1,
      stdout: /was acknowledged, but[\s\S]*reproduced: 1 of 1 replays/,
    });
    t.match(readFileSync(join(out, 'node-1.log'), 'utf8'), /"type":"/);
    const again = join(out, 'again.jsonl');
    t.match(await gremlins(['replay', failure, '--trace', again]), {
      exitCode: 1,
      stdout: /^followed (\d+) of \1 steps\nfailed again/,
    });
    const story = (file) =>
      readTrace(file).events.flatMap((event) =>
        event.digest ? [[event.message, event.do, event.digest]] : [],
      );
    t.same(story(again), story(failure));
  });
}

await t.test('a replay that cannot follow its trace says where', async (t) => {
  const failure = join(folder, 'reorder/failure.jsonl');
  const replica = readFileSync(join(folder, 'replica.js'), 'utf8');
  writeFile('replica.js', replica.replace("bug !== 'reorder'", 'true'), folder);
  t.match(
    await gremlins(['replay', failure]),
    { exitCode: 0, stdout: /^followed .*\npassed$/ },
    'the bug is mended',
  );
  writeFile('replica.js', replica.replaceAll('query', 'ask'), folder);
  const impatient = writeFile('t.jsonl', readFileSync(failure, 'utf8').replace('"step":60', '"step":2'));
  t.match(await gremlins(['replay', impatient, '--allow-commands']), {
    exitCode: 125,
    stdout: /^diverged at step \d+: cannot deliver query #1 from \d to \d: waiting instead: ask #1/,
  });
});

await t.test("a stranger's trace runs nothing, and a damaged one is refused with its line", async (t) => {
  const lines = readFileSync(join(folder, 'crash/failure.jsonl'), 'utf8').split('\n');
  const proof = join(scratch(), 'ran');
  const header = JSON.parse(lines[0]);
  header.config.nodes.start = ['touch', proof];
  const forged = writeFile('forged.jsonl', [JSON.stringify(header), ...lines.slice(1)].join('\n'));
  const step = { at: 0, path: '', type: 'fault', step: 1, name: 'x', when: { step: 1 } };
  const withStep = (behaviour) =>
    writeFile('t.jsonl', lines.toSpliced(2, 0, JSON.stringify({ ...step, do: behaviour })).join('\n'));
  const planted = withStep({ fault: 'command', with: { run: ['touch', proof] } });
  for (const [command, file] of [
    ['replay', forged],
    ['shrink', forged],
    ['replay', planted],
  ])
    t.match(await gremlins([command, file]), { exitCode: 2, stderr: /touch.*ran[\s\S]*--allow-commands/ });
  t.match(await gremlins(['replay', forged, '--dry-run', '--allow-commands']), {
    exitCode: 0,
    stdout: /run touch[\s\S]*step \d+: crash: \d/,
  });
  t.notOk(existsSync(proof));
  t.match(await gremlins(['replay', withStep({ crash: 7 })]), {
    exitCode: 2,
    stderr: /t.jsonl:3: do: expected one of the nodes/,
  });
});

await t.test('no node outlives the run, however it ends', async (t) => {
  for (const [signal, exitCode] of [
    ['SIGKILL', undefined],
    ['SIGINT', 130],
  ]) {
    const { config } = scripted([], {
      // The first to run is that of the orderly iteration, which must end.
      clients: [['sh', '-c', 'mkdir $0 || exec sleep 7010', join(scratch(), 'once')]],
      faults: [{ do: { pause: 0, duration: '1h' }, always: true }],
    });
    config.nodes.start.unshift('sh', '-c', '(setsid sleep 7011 &); "$@"; :', 'wrapper');
    const temporary = scratch();
    const running = gremlins(['explore', writeFile('c.json', config), '--out', scratch()], {
      env: { TMPDIR: temporary },
    });
    const all = () => pidsMatching(/scripted-node|sleep 701/);
    await until(
      'all have started, and one is paused',
      () => pidsMatching(/^sleep 701/).length === 7 && all().some(isStopped),
    );
    running.kill(signal);
    t.equal((await running).exitCode, exitCode);
    await until('they and their folder are gone', () => all().length + readdirSync(temporary).length === 0);
  }
});

await t.test('runs side by side never share a port', async (t) => {
  const { config } = scripted([[0, 1, { type: 'a' }]], { count: 2, scheduler: { iterations: 3 } });
  const file = writeFile('c.json', config);
  const results = await Promise.all(
    [1, 2, 3].map(() => gremlins(['explore', file, '--out', scratch(), '--log-format', 'json'])),
  );
  t.same(
    results.map(({ exitCode, stdout }) => [exitCode, JSON.parse(stdout).steps]),
    Array(3).fill([0, 3]),
  );
});

await t.test('a bad config exits 2 and leaves nothing', async (t) => {
  const cwd = scratch();
  writeFile('c.yml', 'nodes: { count: 1, start: [node] }\nprotocol: xml\n', cwd);
  t.match(await gremlins(['explore', 'c.yml'], { cwd }), {
    exitCode: 2,
    stderr: /^error: c.yml:2: protocol: expected one of jsonl/,
  });
  t.same(readdirSync(cwd), ['c.yml']);
});

await t.test('a pass warns of a client that failed in every iteration', async (t) => {
  const { config } = scripted([], { count: 1, clients: [['true'], ['false']], scheduler: { iterations: 2 } });
  const { exitCode, stderr } = await gremlins(['explore', writeFile('c.json', config), '--out', scratch()]);
  t.same(
    [exitCode, stderr.match(/client \d.*/g)],
    [125, ['client 1 failed in every iteration: it exited with status 1']],
  );
});

await t.test('shrink does not take a check that cannot tell for the failure', async (t) => {
  const out = scratch();
  const status = writeFile('status', '1');
  const check = ['sh', '-c', 'exit $(cat $0)', status];
  const { config } = scripted([[0, 0, { type: 'a' }]], { count: 1, check, scheduler: { replays: 0 } });
  await gremlins(['explore', writeFile('c.json', config), '--out', out]);
  writeFileSync(status, '125');
  t.match(await gremlins(['shrink', join(out, 'failure.jsonl')]), {
    exitCode: 1,
    stderr: /did not fail again \(inconclusive/,
  });
});
