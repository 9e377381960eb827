import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { CONTROL } from '../../src/input/grpc/protocol.ts';
import { EMPTY, encodeBase } from '../../src/input/grpc/wire.ts';
import { disruptionListener } from '../../src/proxy/grpc/index.ts';
import { fault, gremlins, hold, journalFiles, readTrace } from '../helpers/gremlins.ts';
import {
  CATALOG,
  call,
  controlCall,
  ORDER,
  SHOP_PROTO,
  shopClient,
  specFile,
  startShop,
} from '../helpers/grpc.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { fixture, isRunning, pidsMatching, start } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const { port } = await startShop(t, { chaos: disruptionListener() });
const token = readFileSync(join(process.env.GREMLINS_STATE_DIR, 'token'), 'utf8').trim();
const client = shopClient(t, port);
const order = async (by = client) => (await call(by, ORDER)).status;
const failing = [{ endpoint: ORDER, error: 'NOT_FOUND' }];
const disrupt = (endpoints = failing, more = {}) => [
  'disrupt',
  specFile({ grpc: { port, endpoints, ...more } }),
];

await t.test('it holds until it is signalled, then resets and prints the hits', async (t) => {
  const running = gremlins(disrupt([...failing, { endpoint: CATALOG, delay: '1s', queryPercent: 10 }]));
  await running.logged(/disrupt \/shop/);
  t.same([await order(), await order()], ['NOT_FOUND', 'NOT_FOUND']);
  running.kill('SIGINT');
  const { exitCode, stdout, stderr } = await running;
  t.equal(exitCode, 0);
  t.match(stdout, /^2 +100% +\/shop.Shop\/order NOT_FOUND\n0 +10% +\/shop.Shop\/catalog delay 1000ms$/m);
  t.match(stderr, /warning: .*no call was hit by \/shop.Shop\/catalog/);
  t.equal(await order(), 'OK');
});

await t.test('it holds while a command runs, and fails if that fails', async (t) => {
  const done = join(scratch(), 'done');
  const { running } = await hold(t, disrupt());
  t.match(await gremlins([...disrupt(), '--', 'touch', done]), { exitCode: 1, stderr: /already disrupted/ });
  t.same([existsSync(done), await order()], [false, 'NOT_FOUND'], 'a second injector leaves the first alone');
  running.kill('SIGTERM');
  await running;
  const waiting = gremlins([
    ...disrupt(),
    '--',
    'sh',
    '-c',
    `echo began >&2; until [ -e ${done} ]; do sleep 0.02; done; exit 7`,
  ]);
  await waiting.logged(/began/);
  t.equal(await order(), 'NOT_FOUND');
  start(t, ['touch', done]);
  t.match(await waiting, { exitCode: 1, stdout: /^1 +100%/m, stderr: /exited with status 7/ });
  t.equal(await order(), 'OK');
  t.match(
    await gremlins([...disrupt(), '--for=10ms', '--', 'sh', '-c', 'sleep 0.5; echo whole']),
    { exitCode: 125, stdout: /whole[\s\S]*no verdict: the disruption ran out/ },
    'a command outlives --for',
  );
});

await t.test('a Kubernetes manifest is read unchanged', async (t) => {
  const manifest = (more) =>
    specFile(
      `\ufeff---
apiVersion: chaos.datadoghq.com/v1beta1
kind: Disruption
metadata:
  name: shop
spec:
  selector:
    app: shop
  count: 100%
  ${more}
  grpc:
    port: "${port}"
    endpoints:
      - endpoint: ${ORDER}
        error: Canceled
        override: ""
`.replaceAll('\n', '\r\n'),
    );
  const result = await gremlins(['disrupt', manifest('duration: 0m0.2s')]);
  t.match(result, { exitCode: 0, stderr: /spec.yml:7: spec.selector is unused/ });
  t.match(
    readTrace(result).events.find(({ type }) => type === 'applied'),
    { duration: 0.2 },
  );
  t.match(await gremlins(['disrupt', manifest('dryRun: true')]), {
    exitCode: 0,
    stdout: /100% of \/shop.Shop\/order CANCELLED.*nothing was changed/s,
  });
  t.match(await gremlins(['disrupt', manifest('duraton: 5m')]), {
    exitCode: 2,
    stderr: /spec.yml:10: .*Did you mean duration/,
  });
});

await t.test('a mistake gets its place and its cause, and the server is unchanged', async (t) => {
  const bare = await startShop(t);
  const deaf = await startShop(t, { chaos: disruptionListener(), interceptors: [] });
  const yaml = (...lines) => [
    'disrupt',
    specFile(`grpc:\n  port: ${port}\n  endpoints:\n${lines.map((line) => `    - { ${line} }\n`).join('')}`),
  ];
  const at = `endpoint: ${ORDER}`;
  const cases = [
    [
      yaml(`${at}, error: ABORTED, queryPercent: 60`, `${at}, override: "{}", queryPercent: 50`),
      2,
      /spec.yml:5: grpc.endpoints\[1\].queryPercent: .*\/shop.Shop\/order to total at most 100, got 110/,
    ],
    [yaml(`${at}, error: NOT_FUOND`), 2, /spec.yml:4: grpc.endpoints\[0\].error: .*Did you mean NOT_FOUND/],
    [
      yaml(`${at}, error: ABORTED, queryPrecent: 5`),
      2,
      /spec.yml:4: .*unknown key 'queryPrecent'. Did you mean queryPercent/,
    ],
    [
      yaml('endpoint: shop.Shop/order, error: ABORTED'),
      2,
      /spec.yml:4: grpc.endpoints\[0\].endpoint: .*such as \/shop.Shop\/order/,
    ],
    [
      [...yaml(`${at}, override: { nope: 1 }`), '--proto', SHOP_PROTO],
      2,
      /\/shop.Shop\/order: the override is not valid.*nope/,
    ],
    [
      yaml('endpoint: /shop.Shop/odrer, error: ABORTED'),
      2,
      /no endpoint \/shop.Shop\/odrer. Did you mean \/shop.Shop\/order/,
    ],
    [
      disrupt(failing, { port: bare.port }),
      1,
      new RegExp(`localhost:${bare.port} has no disruption listener`),
    ],
    [disrupt(failing, { port: deaf.port }), 1, /the listener but not its interceptor/],
    [disrupt(failing, { port: 9 }), 1, /cannot reach a gRPC server at localhost:9 .*ECONNREFUSED/],
    [disrupt(), 1, /did not admit the injector.*GREMLINS_TOKEN/, { env: { GREMLINS_TOKEN: 'another' } }],
  ];
  for (const [values, exitCode, stderr, options] of cases) {
    const result = await gremlins(values, options);
    t.match(result, { exitCode, stderr });
    t.notMatch(result.stderr, /\n\s+at /);
    t.same([await order(), journalFiles()], ['OK', []]);
  }
});

await t.test(
  'faults.grpc follows the seed, reads a .proto, and keeps its token out of the trace',
  async (t) => {
    const endpoints = [{ endpoint: ORDER, override: { due: '1970-01-01T00:01:00Z' }, queryPercent: 50 }];
    const sequence = async (seed) => {
      const { running } = await hold(t, [
        ...fault('grpc', { port, endpoints, duration: '1h', proto: SHOP_PROTO, token }),
        `--seed=${seed}`,
      ]);
      const seen = [];
      while (seen.length < 30) seen.push(Number((await call(client, ORDER)).replies[0].due?.seconds ?? 0));
      running.kill('SIGTERM');
      t.notMatch(JSON.stringify(readTrace(await running)), token);
      return seen;
    };
    const first = await sequence(5);
    t.same(new Set(first), new Set([0, 60]));
    t.same(await sequence(5), first);
    t.notSame(await sequence(6), first);
  },
);

await t.test('after SIGKILL of the injector and its watchdog, the lease ends the disruption', async (t) => {
  await until('earlier watchdogs have gone', () => pidsMatching(/watchdog/).length === 0);
  const { running } = await hold(t, disrupt());
  const watchdogs = await until('the watchdog runs', () => {
    const pids = pidsMatching(/watchdog/);
    return pids.length > 0 && pids;
  });
  for (const pid of [...watchdogs, running.pid]) process.kill(pid, 'SIGKILL');
  const killed = performance.now();
  await until('the server is normal', async () => (await order()) === 'OK');
  t.comment(`normal after ${Math.round(performance.now() - killed)} ms`);
  t.same([watchdogs.some(isRunning), journalFiles().length], [false, 1], 'with nobody left to heal it');
  t.equal((await gremlins(['heal'])).exitCode, 0);
});

await t.test('a disruption that somebody else resets is a failure, and their own is spared', async (t) => {
  const { running } = await hold(t, disrupt());
  await controlCall(port, CONTROL.reset, EMPTY, { token });
  await controlCall(
    port,
    CONTROL.disrupt,
    encodeBase({ endpoints: [{ targetEndpoint: ORDER, alterations: [{ errorToReturn: 'ABORTED' }] }] }),
    { token },
  );
  t.match(await running, { exitCode: 1, stderr: /ended early/ });
  t.equal(await order(), 'ABORTED');
  await controlCall(port, CONTROL.reset, EMPTY, { token });
});

await t.test('against a listener with only the base protocol', async (t) => {
  const listen = () => start(t, ['/usr/bin/python3', fixture('grpc/foreign.py'), 'listener', '5100']);
  const pid = listen();
  const foreign = shopClient(t, 5100, {
    'grpc.initial_reconnect_backoff_ms': 50,
    'grpc.max_reconnect_backoff_ms': 50,
  });
  const isNormal = async () => (await order(foreign)) === 'OK';
  await until('it listens', isNormal);
  for (const more of [
    { delay: '1s' },
    { times: 1 },
    { after: 'handler' },
    { afterMessages: 1 },
    { when: { metadata: 'a', exists: true } },
    { error: null, override: { text: 'a' } },
  ]) {
    const result = await gremlins(disrupt([{ ...failing[0], ...more }], { port: 5100 }));
    t.match(result, {
      exitCode: 2,
      stderr: `would ignore ${more.override ? 'an override' : Object.keys(more)[0]}`,
    });
  }
  t.ok(await isNormal());

  const endpoints = [{ error: 'cancelled', queryPercent: 20 }, { error: 'OK' }, { override: {} }].map(
    (each) => ({ endpoint: ORDER, ...each }),
  );
  const first = await hold(t, disrupt(endpoints, { port: 5100 }));
  const alterations = [
    { errorToReturn: 'CANCELED', queryPercent: 20 },
    { overrideToReturn: '{}', queryPercent: 80 },
  ];
  t.same(JSON.parse((await call(foreign, ORDER)).details), {
    endpoints: [{ targetEndpoint: ORDER, alterations }],
  });
  const rival = await gremlins(disrupt(failing, { port: 5100 }), {
    env: { GREMLINS_STATE_DIR: join(scratch(), 'state') },
  });
  t.match(rival, { exitCode: 1, stderr: /already disrupted/ });
  t.notOk(await isNormal(), 'a refused injector resets nothing');
  first.running.kill('SIGKILL');
  t.ok(
    await until('the watchdog has reset it', async () => (await isNormal()) && journalFiles().length === 0),
  );

  const second = await hold(t, disrupt(failing, { port: 5100 }));
  process.kill(pid, 'SIGKILL');
  await until('it is gone', () => !isRunning(pid));
  second.running.kill('SIGTERM');
  t.equal((await second.running).exitCode, 3, 'a reset that cannot be delivered is not called healed');
  listen();
  await until('heal works', async () => (await gremlins(['heal'])).exitCode === 0);
  t.ok(await until('the journal is empty', () => journalFiles().length === 0));
});
