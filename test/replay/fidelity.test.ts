import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { clusterModule, startNodes, TOKEN } from '../helpers/cluster.ts';
import { writeFile } from '../helpers/explore.ts';
import { fault, gremlins, readTrace, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { start } from '../helpers/processes.ts';
import { echo, serve } from '../helpers/proxy.ts';

enterLab(3);
process.env.GREMLINS_TOKEN = TOKEN;
const newTrace = () => join(scratch(), 'run.jsonl');
const applied = (from) =>
  readTrace(from).events.flatMap(({ type, summary }) => (type === 'applied' ? summary : []));
const pid = start(t, ['sleep', '1000']);
const blink = fault('pauseDaemons', [{ pid }], 0);

await t.test('a replay uses what was drawn, though the machine has changed', async (t) => {
  const [path, trace] = [writeFile('data', 'x'.repeat(1000)), newTrace()];
  const twins = [2001, 2002].map((time) => start(t, ['sleep', `${time}`]));
  const one = fault('pauseDaemons', [{ args: 'sleep 200', choose: 'one' }], 0);
  await gremlins([
    ...fault('corruptFile', { path }),
    ...fault('truncateFile', { path }),
    ...one,
    '--seed',
    '5',
    '--trace',
    trace,
  ]);
  writeFileSync(path, 'x'.repeat(100_000));
  for (const time of [2000, 2003, 2004, 2005]) start(t, ['sleep', `${time}`]);
  t.same(applied(await gremlins(['replay', trace])), applied(trace));
  process.kill(twins.find((each) => applied(trace)[2].includes(`pid ${each}`)));
  t.match(await gremlins(['replay', trace]), {
    exitCode: 125,
    stderr: /the process that was drawn .* is not running now/,
  });
});

await t.test('a replay says so when it does not run the recorded check or command', async (t) => {
  const trace = newTrace();
  for (const [judge, exitCode, stderr] of [
    [['--check', 'false'], 125, /does not run the recorded check, false. For a verdict, add --check/],
    [['--check', 'true'], 0, /does not run the recorded check, true/],
    [['--', 'false'], 125, /does not run the recorded command, false/],
  ]) {
    await gremlins([
      ...fault('pauseDaemons', [{ pid }], judge[0] === '--' ? 600 : 0),
      '--trace',
      trace,
      ...judge,
    ]);
    t.match(await gremlins(['replay', trace]), { exitCode, stderr });
  }
});

await t.test("a replay repeats a proxy's rules", async (t) => {
  const [upstream, trace] = [await serve(t, echo), newTrace()];
  const rules = writeFile('rules.yml', 'faults: [{ when: { from: client }, do: { set: { n: 2 } } }]');
  const ask = `echo '{"n":1}' | socat - tcp:127.0.0.1:7600`;
  const command = ['--', 'sh', '-c', `${ask} | grep -v 2`];
  const failed = await gremlins([
    'proxy',
    '--protocol',
    'jsonl',
    '--listen',
    '7600',
    '--upstream',
    `${upstream}`,
    '--rules',
    rules,
    '--trace',
    trace,
    ...command,
  ]);
  t.match(failed, { exitCode: 1, stdout: /^replay: gremlins replay \S+ -- sh/m });
  rmSync(rules);
  t.match(await gremlins(['replay', trace, '--', 'sh', '-c', ask]), { exitCode: 0, stdout: /^\{"n":2\}/ });
  const stranger = { env: { GREMLINS_STATE_DIR: join(scratch(), 'state') } };
  t.match(await gremlins(['replay', trace, ...command], stranger), {
    exitCode: 2,
    stderr: /start a proxy on 7600/,
  });

  const source = `((proxy) => [proxy, triggers.Periodic(0.1, proxy.inject(messages.set('n', 3), 600))])(
    triggers.Proxy({ protocol: 'jsonl', listen: 7600, upstream: ${upstream}, faults: [messages.set('m', 1)] }))`;
  for (const profile of [
    source,
    writeModule(`import { messages } from 'gremlins-chaos'; export const profile = ${source};`),
  ]) {
    await gremlins(['-p', profile, '--for', '1.5s', '--trace', trace]);
    t.match(await gremlins(['replay', trace, '--', 'sh', '-c', ask]), {
      exitCode: 0,
      stdout: /^\{"n":3,"m":1\}/,
    });
    t.match(await gremlins(['replay', trace], stranger), { exitCode: 2, stderr: / {2}(load|evaluate) / });
  }
});

await t.test('on a cluster', async (t) => {
  const folder = scratch();
  const [leader, marks, variant] = ['leader', 'marks', 'variant'].map((name) => join(folder, name));
  const agent = clusterModule(`
    import { appendFileSync, existsSync } from 'node:fs';
    export const mark = () => appendFileSync('${marks}', process.env.NODE_NUMBER);
    export const varies = metafaults.when(() => !existsSync('${variant}'), faults.command({ run: ['true'] }));
    export const profile = [triggers.WebServerTrigger(12321, { host: '::', plaintext: true })];`);
  const { urls } = await startNodes(t, 3, agent);
  const conductor = clusterModule(`
    import { readFileSync } from 'node:fs';
    export const nodes = cluster(${JSON.stringify(urls)});
    const leader = () => readFileSync('${leader}', 'utf8');
    export const both = metafaults.sequence(nodes.on(leader, 'mark'), nodes.isolate(leader, 0.01));`);
  const record = async (expression, ...more) => {
    const trace = newTrace();
    await gremlins(['-m', conductor, '-f', expression, '--trace', trace, ...more]);
    return trace;
  };

  await t.test('the leader is asked for again', async (t) => {
    writeFileSync(leader, 'n1');
    const trace = await record('both');
    writeFileSync(leader, 'n3');
    const again = await gremlins(['replay', trace]);
    t.same([again.exitCode, readFileSync(marks, 'utf8')], [0, '13']);
    t.ok(applied(again).includes('n3: drop packets from n1, n2'));
  });

  await t.test('an agent that now runs something else is no pass', async (t) => {
    const trace = await record("nodes.on('n2', 'varies')");
    t.equal((await gremlins(['replay', trace])).exitCode, 0);
    writeFileSync(variant, '');
    t.match(await gremlins(['replay', trace]), {
      exitCode: 125,
      stdout: /no verdict: n2 now runs nothing, where it ran command/,
    });
  });

  await t.test("shrinking narrows a fault's nodes", async (t) => {
    const judges = ['--reset', `: >${marks}`, '--check', `! grep -q 2 ${marks}`];
    const trace = await record("nodes.on('all', 'mark')", ...judges);
    t.match(await gremlins(['shrink', trace, ...judges, '--repeat', '1']), {
      exitCode: 0,
      stdout: /"on":\["n2"\]/,
    });
  });
});

await t.test('shrinking keeps to the same failure', async (t) => {
  const [folder, trace] = [scratch(), newTrace()];
  const touch = (name) => fault('command', { run: ['touch', join(folder, name)] });
  // With only the innocent fault, the check fails for want of what the set-up makes.
  const check = `cd ${folder}; if test -e innocent -a ! -e setup; then exit 2; fi; ! test -e guilty`;
  const judges = ['--reset', `rm -f ${folder}/*`, '--check', check];
  await gremlins([
    ...touch('innocent'),
    ...blink,
    ...touch('setup'),
    ...touch('guilty'),
    ...judges,
    '--trace',
    trace,
  ]);
  const result = await gremlins(['shrink', trace, ...judges, '--repeat', '1']);
  t.match(result, { exitCode: 0, stderr: /failed in another way/, stdout: /to 1 fault[\s\S]*guilty/ });
  t.notMatch(result.stdout.replace(/^replay:.*/m, ''), 'innocent');
});

await t.test('a run that a probe failed shrinks with no --check', async (t) => {
  const [sick, trace] = [join(scratch(), 'sick'), newTrace()];
  const module = writeModule(`
    import { existsSync } from 'node:fs';
    export const profile = [
      triggers.Probe(0.05, () => !existsSync('${sick}'), { failAfter: 0.3 }),
      triggers.Periodic(0.2, metafaults.sequence(${blink[1]}, faults.command({ run: ['touch', '${sick}'] }))),
    ];`);
  t.equal((await gremlins(['-p', module, '--trace', trace])).exitCode, 1);
  const result = await gremlins(['shrink', trace, '--reset', `rm -f ${sick}`, '--repeat', '1']);
  t.match(result, { exitCode: 0, stdout: /to 1 fault[\s\S]*touch[\s\S]*reproduced: 1 of 1/ });
  const [, shrunk] = result.stdout.match(/^trace: (.*)$/m);
  t.match(await gremlins(['replay', shrunk, '--reset', `rm ${sick}`]), {
    exitCode: 1,
    stderr: /probe health failed/,
  });
});
