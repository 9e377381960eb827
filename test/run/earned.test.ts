import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { writeFile } from '../helpers/explore.ts';
import { fault, gremlins, hold, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { start } from '../helpers/processes.ts';
import { echo, serve } from '../helpers/proxy.ts';

enterLab();
const pid = start(t, ['sleep', '1000']);
const pause = (time) => fault('pauseDaemons', [{ pid }], time);
const blink = pause(0.01)[1];
const profile = (...triggers) => ['-p', `[${triggers}]`];

await t.test('a profile goes on past a failure, and fails at its end', async (t) => {
  const thrower = "triggers.Periodic(0.05, function invariant() { throw new Error('lost a write'); })";
  const running = gremlins(profile(thrower, `triggers.Periodic(0.05, ${blink})`));
  await running.logged(/lost a write[\s\S]*lost a write[\s\S]*pause sleep/);
  running.kill('SIGTERM');
  t.match(await running, {
    exitCode: 1,
    stdout: /^failed: invariant: lost a write \(and \d+ more failed\)$/m,
  });
});

await t.test('a fault that another holds is a skip', async (t) => {
  const file = writeFile('data', 'x'.repeat(100));
  const corrupt = `faults.corruptFile({ path: '${file}' })`;
  const running = gremlins(profile(...[1, 2, 3].map(() => `triggers.Periodic(0.01, ${corrupt})`)));
  await running.logged(/skipped: .* is held by another fault/);
  await running.logged(/corrupt 1 byte/);
  running.kill('SIGTERM');
  t.equal((await running).exitCode, 0);
});

await t.test('--for that leaves something undone gives no verdict', async (t) => {
  t.match(await gremlins([...profile(`triggers.Periodic(600, ${blink})`), '--for', '100ms']), {
    exitCode: 125,
    stdout: /^no verdict: --for ran out before any fault had run$/m,
  });
  t.match(await gremlins([...pause(600), ...pause(0), '--for', '1s']), {
    exitCode: 125,
    stdout: /^no verdict: --for ran out before pauseDaemons had begun$/m,
  });
});

await t.test('a system that dies between faults fails the run', async (t) => {
  const up = join(scratch(), 'up');
  const gated = (timeout) =>
    profile(
      `triggers.Periodic(0.05, metafaults.whenHealthy(['test', '-e', '${up}'], ${blink}, { timeout: ${timeout} }))`,
    );
  const dies = `async () => { await ${blink}(); }`;
  writeFileSync(up, '');
  const late = `triggers.Periodic(600, ${blink}), async (ctx) => { await metafaults.whenHealthy(() => true, ${dies})(); }`;
  t.equal((await gremlins([...profile(late), '--for', '1s'])).exitCode, 0, 'a sound one passes');

  const module = writeModule(`
    import { rmSync } from 'node:fs';
    const gated = metafaults.whenHealthy(['test', '-e', '${up}'], ${blink}, { timeout: 0.3 });
    export const profile = [async () => { await gated(); rmSync('${up}'); }];`);
  t.match(await gremlins(['-p', module]), {
    exitCode: 1,
    stdout: /^failed: test -e .* was down at the end of the run/m,
  });

  const running = gremlins([...gated(0.2), '--log-format', 'json']);
  await running.logged(/was not healthy within/);
  running.kill('SIGTERM');
  t.match(
    JSON.parse((await running).stdout),
    { status: 1, reason: /has been down for/ },
    'also under a signal',
  );
});

await t.test('a probe must have passed, and have the last word', async (t) => {
  const running = gremlins(profile("triggers.Probe(0.05, '127.0.0.1:9')"));
  await running.logged(/is failing/);
  running.kill('SIGTERM');
  t.match(await running, { exitCode: 1, stdout: /^failed: probe 127.0.0.1:9 never passed/m });

  // It is still down when the time is up, and the proxy that it goes through is still there to be asked.
  const upstream = await serve(t, (socket) => socket.end('HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n'));
  const module = writeModule(`
    import { tcp } from 'gremlins-chaos';
    const proxy = triggers.Proxy({ protocol: 'tcp', listen: 7400, upstream: ${upstream} });
    export const profile = [
      proxy,
      triggers.Periodic(1.5, proxy.inject(tcp.reset(), 600)),
      triggers.Probe(0.05, 'http://127.0.0.1:7400/', { failAfter: 60 }),
    ];`);
  t.match(await gremlins(['-p', module, '--for', '3s']), {
    exitCode: 0,
    stderr: /is failing[\s\S]*waiting up to/,
  });
});

await t.test('a try that hangs counts toward failAfter from its start', async (t) => {
  const slow = 'let tries = 0; const check = (ctx) => (++tries === 3 ? ctx.sleep(3) : true);';
  const module = writeModule(
    `${slow} export const profile = [triggers.Probe(0.05, check, { failAfter: 1 })];`,
  );
  t.match(await gremlins(['-p', module, '--for', '10s']), {
    exitCode: 1,
    stderr: /failed for longer than 1s: no answer/,
  });
});

await t.test('a command or a check under rules that never matched has no verdict', async (t) => {
  const upstream = await serve(t, echo);
  const through = (type, ...more) => {
    const rules = writeFile('rules.yml', `faults: [{ when: { type: ${type} }, do: duplicate }]`);
    return gremlins([
      'proxy',
      '--protocol',
      'jsonl',
      '--listen',
      '7401',
      '--upstream',
      `${upstream}`,
      '--rules',
      rules,
      ...more,
    ]);
  };
  const send = ['--', 'sh', '-c', `echo '{"type":"ping"}' | socat - tcp:127.0.0.1:7401`];
  t.equal((await through('ping', ...send)).exitCode, 0);
  const idle = { exitCode: 125, stdout: /^no verdict: none of the rules ever matched/m };
  t.match(await through('pong', ...send), idle);
  t.match(await through('pong', '--for', '100ms', '--check', 'true'), idle);
});

await t.test('a killed run leaves no pass in its JUnit file', async (t) => {
  const junit = join(scratch(), 'junit.xml');
  await gremlins([...pause(0), '--junit', junit]);
  t.notMatch(readFileSync(junit, 'utf8'), /<error|<failure/);
  const { running } = await hold(t, [...pause(600), '--junit', junit]);
  running.kill('SIGKILL');
  await running;
  t.match(readFileSync(junit, 'utf8'), /<error message="no verdict: the run was killed/);
});

await t.test('--reset runs before the first run, and is in the command that replays it', async (t) => {
  const file = join(scratch(), 'resets');
  const failed = await gremlins([...pause(0), '--reset', `echo >>${file}`, '--check', 'false']);
  t.match(failed, {
    exitCode: 1,
    stdout: /^replay: gremlins replay \S+ --reset 'echo >>\S+' --check false$/m,
  });
  t.equal(readFileSync(file, 'utf8'), '\n');
  t.match(await gremlins([...pause(0), '--reset', 'false']), {
    exitCode: 1,
    stdout: /0 run[\s\S]*failed: the reset exited/,
  });
});

await t.test('nothing that was given is dropped', async (t) => {
  for (const [values, stderr] of [
    [[...pause(0), '--check', 'false', '--check', 'true'], /--check was given twice/],
    [['--check', 'false', 'replay', 'x', '--check', 'true'], /--check was given twice/],
    [['proxy', '--rules', 'a', '--rules', 'b'], /--rules was given twice/],
    [
      ['proxy', '--protocol', 'tcp', '--listen', '1', '--upstream', '2', '--proto', 'a.proto'],
      /only with the protocol grpc/,
    ],
    ...[
      `triggers.Periodic(1, ${blink}, ${blink})`,
      `triggers.Poisson(1, ${blink}, { jitter: 1 })`,
      `triggers.Periodic(1, metafaults.maybeFault(1, ${blink}, ${blink}))`,
      `triggers.Periodic(1, metafaults.pickFault([[1, ${blink}]], [[1, ${blink}]]))`,
      `triggers.Periodic(1, metafaults.when(not(() => true, () => true), ${blink}))`,
      "triggers.Periodic(1, messages.drop('vote'))",
      "triggers.Periodic(1, cluster({ a: 'http://10.77.0.1' }).on('a', 'x', 5))",
    ].map((trigger) => [profile(trigger), /was given an argument too many/]),
    [
      profile("triggers.Proxy({ protocol: 'tcp', listen: 1, upstream: 2, fault: [] })"),
      /unknown key 'fault'. Did you mean faults/,
    ],
  ])
    t.match(await gremlins(values), { exitCode: 2, stderr }, values.join(' '));
});

await t.test('an output replaces only a file of its own kind', async (t) => {
  const source = 'export const profile = [];\n';
  const module = writeFile('mine.ts', source);
  const trace = join(scratch(), 'run.jsonl');
  await gremlins([...pause(0), '--trace', trace]);
  for (const values of [
    [...pause(0), '--junit', module],
    ['report', trace, '--out', module],
    ['shrink', trace, '--check', 'false', '--out', module],
  ])
    t.match(await gremlins(values), { exitCode: 2, stderr: /would overwrite a file that is no/ });
  t.equal(readFileSync(module, 'utf8'), source);
  const page = join(scratch(), 'report.html');
  for (const time of ['first', 'second'])
    t.equal((await gremlins(['report', trace, '--out', page])).exitCode, 0, time);

  const earlier = readFileSync(trace, 'utf8');
  const taken = await serve(t, echo);
  const refused = await gremlins([
    'proxy',
    '--protocol',
    'tcp',
    '--listen',
    `${taken}`,
    '--upstream',
    '9',
    '--trace',
    trace,
  ]);
  t.match(refused, { exitCode: 2, stderr: /cannot listen/ });
  t.equal(readFileSync(trace, 'utf8'), earlier, 'a run that exits 2 leaves the earlier trace');
});

await t.test('a password stays in the trace, which only its owner can read', async (t) => {
  const folder = scratch();
  const [junit, trace, page, shrunk, up] = ['j.xml', 't.jsonl', 'r.html', 's.jsonl', 'up'].map((name) =>
    join(folder, name),
  );
  const client = writeFile('redis-cli', `#!/bin/sh\necho "refused $2"; test -e ${up}`);
  await gremlins(fault('command', { run: ['chmod', '755', client] }));
  writeFileSync(trace, '', { mode: 0o644 });
  writeFileSync(up, '');
  const failing = `faults.command({ run: ['sh', '-c', 'PGPASSWORD=s3cret rm -f ${up}'] })`;
  const running = gremlins([
    ...profile(
      `triggers.Probe(0.05, ['${client}', '-a', 's3cret'], { failAfter: 0.5 })`,
      `triggers.Periodic(0.3, ${failing})`,
    ),
    ...['--junit', junit, '--trace', trace, '--check', `${client} -a s3cret`],
  ]);
  const result = await running;
  const shrinking = await gremlins([
    'shrink',
    trace,
    '--reset',
    `touch ${up}`,
    '--check',
    `${client} -a s3cret`,
    '--repeat',
    '0',
    '--max-trials',
    '2',
    '--out',
    shrunk,
  ]);
  const text = await gremlins(['report', trace]);
  await gremlins(['report', trace, '--out', page]);
  t.match(result, { exitCode: 1, stderr: /redis-cli -a '\*\*\*'/ });
  for (const [name, output] of Object.entries({
    log: result.stderr + shrinking.stderr,
    summary: result.stdout + shrinking.stdout,
    junit: readFileSync(junit, 'utf8'),
    report: text.stdout + readFileSync(page, 'utf8'),
  }))
    t.notMatch(output, 's3cret', name);
  t.match(readFileSync(trace, 'utf8'), 's3cret');
  t.same(
    [trace, shrunk].map((file) => statSync(file).mode & 0o777),
    [0o600, 0o600],
  );
});
