import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { disruptionListener } from '../../src/proxy/grpc/index.ts';
import { fault, gremlins, journalFiles, readTrace, writeModule } from '../helpers/gremlins.ts';
import { call, ORDER, shopClient, startShop } from '../helpers/grpc.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { isRunning, isStopped, startServer } from '../helpers/processes.ts';
import { faultEvents, writeTrace } from '../helpers/traces.ts';

enterLab();
const newFile = (name = 'trace.jsonl') => join(scratch(), name);
const asStranger = () => ({ env: { GREMLINS_STATE_DIR: newFile('state') } });
const applied = (from) => readTrace(from).events.filter(({ type }) => type === 'applied');

async function record(values, options) {
  const trace = newFile();
  await gremlins([...values, '--trace', trace], options);
  return trace;
}

await t.test(
  'built-ins replay with no module, in order and never early, on the processes of today',
  async (t) => {
    const server = await startServer(t);
    const target = JSON.stringify([server.target]);
    const module = writeModule(`
    export const nap = faults.pauseDaemons(${target}, '100ms');
    export const crash = faults.killDaemons(${target}, 'SIGKILL', 0);
    export const both = async (ctx) => { await ctx.sleep(0.3); await crash(); await nap(); };`);
    const trace = await record(['-m', module, '-f', 'both']);
    rmSync(module);
    const [pid] = server.pids();

    const dry = await gremlins(['replay', trace, '--dry-run']);
    t.match(dry.stdout, new RegExp(`^at \\S+ crash .*kill .*pid ${pid}[\\s\\S]*^at \\S+ nap `, 'm'));
    t.same(server.pids(), [pid]);

    const result = await gremlins(['replay', trace], asStranger());
    t.match(result, {
      exitCode: 125,
      stderr: /warning: cannot repeat your function mine.both, only the faults/,
    });
    const starts = (from) => readTrace(from).events.filter(({ builtin }) => builtin);
    t.same(
      starts(result).map(({ name }) => name),
      ['crash', 'nap'],
    );
    t.ok(starts(result).every(({ at }, index) => at >= starts(trace)[index].at));
    t.same(
      applied(result).map(({ hits }) => hits[0].pids[0]),
      [pid, ...server.pids()],
    );
  },
);

await t.test('a seeded choice falls as it did', async (t) => {
  for (let count = 0; count < 3; count++) await startServer(t);
  const one = fault('pauseDaemons', [{ name: 'echo-server', choose: 'one' }], 0);
  const trace = await record(Array(8).fill(one).flat());
  const hits = (from) => applied(from).map(({ summary }) => summary);
  t.equal(hits(trace).length, 8);
  t.same(hits(await gremlins(['replay', trace])), hits(trace));
});

await t.test('a fault that a command ended is ended as early, or held for that command again', async (t) => {
  const server = await startServer(t);
  const command = ['--', 'sh', '-c', `! grep -q 'T (stopped)' /proc/${server.pid}/status`];
  const result = await gremlins([...fault('pauseDaemons', [server.target], '1h'), ...command]);
  const [, trace] = result.stdout.match(/^replay: gremlins replay (\S+) -- sh -c/m);
  t.match(await gremlins(['replay', trace]), { exitCode: 125, stdout: /1 run/ });
  t.match(await gremlins(['replay', trace, ...command]), { exitCode: 1, stderr: /exited with status 1/ });
  t.ok(isRunning(server.pid));
});

await t.test('a replay that cannot follow says where, and a reused pid is left alone', async (t) => {
  const { pid, target } = await startServer(t);
  const trace = writeTrace(newFile(), [
    ...faultEvents({ parameters: { targets: ['gone'], duration: 0 } }),
    ...faultEvents({ at: 0.01, parameters: { targets: [{ pid }], duration: 0 }, label: `db (pid ${pid})` }),
    ...faultEvents({ at: 0.02, name: 'last', parameters: { targets: [target], duration: 0 } }),
  ]);
  const result = await gremlins(['replay', trace]);
  t.match(result, { exitCode: 125, stderr: `could not follow its trace: pause at ${trace}:2` });
  t.match(result.stderr, `${trace}:6: the trace hit db (pid ${pid})`);
  t.equal(applied(result).length, 1);
  t.match(await gremlins(['replay', trace, '--trace', trace]), { exitCode: 2, stderr: /would overwrite/ });
});

await t.test("one's own commands and functions replay, from the folder in which they ran", async (t) => {
  const [folder, elsewhere] = [scratch(), scratch()];
  const module = writeModule(`
    import { appendFileSync } from 'node:fs';
    export const own = () => appendFileSync('marks', 'function\\n');
    export const command = faults.command({ run: ['sh', '-c', 'echo command >> marks'] });`);
  const trace = await record(['-m', module, '-f', 'own', 'command'], { cwd: folder });
  const flags = ['--reset', `rm ${folder}/marks`, '--check', 'touch checked'];
  t.equal((await gremlins(['replay', trace, ...flags], { cwd: elsewhere })).exitCode, 0);
  t.equal(readFileSync(join(folder, 'marks'), 'utf8'), 'function\ncommand\n');
  t.ok(existsSync(join(elsewhere, 'checked')));

  const stranger = { ...asStranger(), cwd: elsewhere };
  const refused = await gremlins(['replay', trace], stranger);
  t.match(refused, {
    exitCode: 2,
    stderr: new RegExp(`load ${module}[\\s\\S]*run sh -c[\\s\\S]*--allow-commands`),
  });
  t.notMatch((await gremlins(['replay', trace, '-m', module], stranger)).stderr, 'load');
  t.notOk(existsSync(join(elsewhere, 'marks')));
  t.equal((await gremlins(['replay', trace, '--allow-commands'], stranger)).exitCode, 0);
  t.equal(readFileSync(join(elsewhere, 'marks'), 'utf8'), 'function\ncommand\n');

  const text = readFileSync(trace, 'utf8');
  for (const [from, to] of [
    ['echo command', 'echo changed'],
    [folder, elsewhere],
    ['mine.own', 'mine.command'],
  ]) {
    writeFileSync(trace, text.replaceAll(from, to));
    t.equal((await gremlins(['replay', trace])).exitCode, 2, `a seal does not survive ${to}`);
  }
});

await t.test(
  "all that is more than a fault is refused in a stranger's trace, and in its dry run",
  async (t) => {
    const mark = newFile('mark');
    const module = writeModule(`(await import('node:fs')).writeFileSync('${mark}', '');`);
    const steps = [
      [
        'killDaemons',
        { targets: [{ name: 'db', start: ['touch', mark] }], signal: 9, restartAfter: 0 },
        /run touch/,
      ],
      ['failNetwork', { bastion: null, duration: 1 }, /cut SSH too/],
      ['losePackets', { percent: 100, duration: 1, spareSsh: false }, /cut SSH too, with faults.lose/],
      ['grpc', { host: '127.0.0.1', port: 9 }, /use your token/],
      [
        'cluster.run',
        { nodes: { n1: { url: 'http://127.0.0.1:9' } }, on: ['n1'], fault: 'a.b', seed: 1 },
        /send your token to http:\/\/127.0.0.1:9/,
      ],
      ...[
        'corruptFile',
        'truncateFile',
        'fillDisk',
        'freezeDisk',
        'reboot',
        'skewClock',
        'notYetWritten',
      ].map((builtin) => [builtin, { path: mark }, new RegExp(`inject faults.${builtin}`)]),
    ];
    const events = [
      ...steps.flatMap(([builtin, parameters], at) => faultEvents({ at, builtin, parameters })),
      { at: 20, path: 'f', type: 'start', name: 'f', export: 'mine.f' },
      {
        at: 21,
        path: '',
        type: 'unhealthy',
        probe: 'p',
        check: ['touch', mark],
        limit: 1,
        timeout: 1,
        period: 1,
      },
    ];
    const trace = writeTrace(newFile(), events, { modules: [module] });
    const refused = await gremlins(['replay', trace]);
    const dry = await gremlins(['replay', trace, '--dry-run']);
    const shrunk = await gremlins(['shrink', trace, '--check', 'false', '--reset', `touch ${mark}`]);
    t.same([refused.exitCode, dry.exitCode, shrunk.exitCode], [2, 1, 2]);
    for (const pattern of [...steps.map((step) => step[2]), /load \S+mine.ts/])
      t.ok(
        [refused.stderr, dry.stdout, shrunk.stderr].every((text) => pattern.test(text)),
        `${pattern}`,
      );
    t.match(dry.stderr, /cannot repeat the health check p/);
    t.notOk(existsSync(mark));
  },
);

await t.test("a stranger's failure does not pass for want of its health check", async (t) => {
  const { pid } = await startServer(t);
  const mark = newFile('mark');
  const check = ['sh', '-c', `touch ${mark}; false`];
  const trace = writeTrace(newFile(), [
    ...faultEvents({ at: 0, parameters: { targets: [{ pid }], duration: 0 }, label: 'x' }),
    { at: 2, path: '', type: 'unhealthy', probe: 'p', check, limit: 0.1, timeout: 10 },
  ]);
  const refused = await gremlins(['replay', trace]);
  t.match(refused, { exitCode: 2, stderr: /run sh -c .* as a health check, unless you give a --check/ });
  t.equal((await gremlins(['replay', trace, '--check', 'true'])).exitCode, 0);
  t.notOk(existsSync(mark));
  t.equal((await gremlins(['replay', trace, '--allow-commands'])).exitCode, 1);
});

await t.test('a gRPC fault replays', async (t) => {
  const { port } = await startShop(t, { chaos: disruptionListener() });
  const client = shopClient(t, port);
  const trace = newFile();
  const endpoints = [{ endpoint: ORDER, error: 'NOT_FOUND' }];
  await gremlins([...fault('grpc', { port, endpoints, duration: '1h' }), '--trace', trace, '--', 'true']);
  const running = gremlins(['replay', trace, '--', 'sh', '-c', 'echo began >&2; exec sleep 600']);
  await running.logged(/began/);
  t.equal((await call(client, ORDER)).status, 'NOT_FOUND');
  running.kill('SIGTERM');
  await running;
  t.equal((await call(client, ORDER)).status, 'OK');
});

await t.test('shrink finds the 2 real faults of 64 that fail together, in at most 60 trials', async (t) => {
  const { pid } = await startServer(t);
  const parameters = { targets: [{ pid }], duration: 0 };
  const faults = Array.from({ length: 64 }, (_, id) =>
    faultEvents({ at: id / 1000, path: `f${id}-`, parameters, label: 'x' }),
  );
  const trace = writeTrace(newFile(), faults.flat());
  const check = `! { grep -q 'f11-.*applied' "$GREMLINS_TRACE" && grep -q 'f46-.*applied' "$GREMLINS_TRACE"; }`;
  const [out, resets] = [newFile(), newFile('resets')];
  const result = await gremlins([
    'shrink',
    trace,
    '--check',
    check,
    '--reset',
    `echo >> ${resets}`,
    '--out',
    out,
  ]);
  t.match(result, {
    exitCode: 0,
    stdout: /to 2 faults[\s\S]*reproduced: 5 of 5/,
    stderr: /trial 3, removing/,
  });
  t.same(
    applied(out).map(({ path }) => path),
    ['f11-', 'f46-'],
  );
  t.ok(readFileSync(resets).length <= 60, `${readFileSync(resets).length} trials`);
  t.match(await gremlins(['replay', out, '--check', check]), { exitCode: 1, stdout: /check: failed/ });
  t.match(await gremlins(['shrink', trace, '--check', 'exit 125']), { exitCode: 1, stderr: /inconclusive/ });
  t.match(await gremlins(['shrink', trace, '--check', check, '--reset', 'echo no disk; false']), {
    exitCode: 1,
    stderr: /the reset exited with status 1: no disk/,
  });
});

await t.test('an interrupted shrink heals, and leaves its best on disk', async (t) => {
  const { pid, target } = await startServer(t);
  const parameters = { targets: [target], duration: 0.4 };
  const trace = writeTrace(
    newFile(),
    [0, 0.01, 0.02, 0.03].flatMap((at) => faultEvents({ at, duration: 0.4, parameters })),
  );
  const out = newFile();
  const running = gremlins(['shrink', trace, '--check', '! grep -q applied "$GREMLINS_TRACE"', '--out', out]);
  await running.logged(/trial 3, /);
  running.kill('SIGINT');
  t.match(await running, { exitCode: 130, stdout: /stopped early by SIGINT/ });
  t.ok([1, 2].includes(applied(out).length));
  t.same([isStopped(pid), journalFiles()], [false, []]);
});
