import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import grpc from '@grpc/grpc-js';
import { execa } from 'execa';
import t from 'tap';
import { gremlins, hold } from '../helpers/gremlins.ts';
import {
  CATALOG,
  call,
  ORDER,
  proxyCommand,
  SHOP_PROTO,
  shopClient,
  specFile,
  startEtcd,
  startShop,
  TOKEN,
  UPLOAD,
  WAYS,
} from '../helpers/grpc.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { fixture, isRunning, run } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const RANGE = '/etcdserverpb.KV/Range';

for (const [way, start] of Object.entries(WAYS)) {
  await t.test(`python3-grpcio controls the ${way} and sees the right codes`, async (t) => {
    const { port } = await start(t);
    const { refused, afterwards, ...seen } = JSON.parse(
      await run(['/usr/bin/python3', fixture('grpc/foreign.py'), 'client', `${port}`, TOKEN]),
    );
    t.equal(Object.keys(seen).length, 18);
    for (const [name, steps] of Object.entries(seen))
      t.same(
        steps,
        ['OK 0', ['OK', 'override'].includes(name) ? 'OK 0' : name, 'ALREADY_EXISTS', 'OK 0'],
        name,
      );
    t.same([refused, afterwards], [['INVALID_ARGUMENT', 'UNAUTHENTICATED'], 'OK 6']);
  });
}

await t.test('an unmodified etcd behind the proxy', async (t) => {
  const etcd = await startEtcd(t);
  const { port } = await proxyCommand(t, etcd.port);
  const etcdctl = (...values) =>
    execa(
      'etcdctl',
      [`--endpoints=127.0.0.1:${port}`, '--command-timeout=60s', '--dial-timeout=60s', ...values],
      { reject: false, stdin: 'ignore' },
    );
  await etcdctl('put', 'k', 'before');
  const endpoints = [
    { endpoint: RANGE, error: 'PERMISSION_DENIED' },
    { endpoint: '/etcdserverpb.Watch/Watch', error: 'DATA_LOSS', afterMessages: 2, delay: '1h' },
  ];
  const { running } = await hold(t, ['disrupt', specFile({ grpc: { port, endpoints } })]);
  t.match(await etcdctl('get', 'k'), {
    exitCode: 1,
    stderr: /code = PermissionDenied desc = gremlins injected/,
  });
  // The first message says that the watch exists, and the second is its first event.
  // etcdctl may drop an event that arrives together with an error, so the error waits for the reset.
  const broken = etcdctl('watch', 'k', '--rev=1');
  await once(broken.stdout, 'data');
  running.kill('SIGTERM');
  t.match(await broken, {
    failed: true,
    stdout: 'PUT\nk\nbefore',
    stderr: /code = DataLoss desc = gremlins injected/,
  });
  t.match(JSON.parse((await running).stdout).faults.grpc.measures, {
    calls: 2,
    [`${RANGE} PERMISSION_DENIED`]: 1,
  });
  t.equal((await etcdctl('get', 'k')).stdout, 'k\nbefore');

  const watch = etcdctl('watch', 'k', '--rev=1');
  t.teardown(() => void watch.kill());
  let events = '';
  watch.stdout.on('data', (chunk) => {
    events += chunk;
  });
  await until('the watch is open', () => events.includes('before'));
  process.kill(etcd.pid, 'SIGKILL');
  await until('etcd is gone', () => !isRunning(etcd.pid));
  await startEtcd(t, etcd);
  await etcdctl('put', 'k', 'after');
  t.ok(await until('a watch has lived through a restart', () => events.includes('after')));

  const rules = specFile({ grpc: { endpoints: [{ endpoint: RANGE, override: '{}', times: 1 }] } });
  const get =
    'etcdctl --endpoints=127.0.0.1:5200 --command-timeout=60s --dial-timeout=60s get k --print-value-only';
  const job = await gremlins([
    'proxy',
    '--protocol=gRPC',
    '--listen=5200',
    `--upstream=localhost:${etcd.port}`,
    '--rules',
    rules,
    '--',
    'sh',
    '-c',
    `echo "[$(${get})] [$(${get})]"`,
  ]);
  t.match(
    job,
    { exitCode: 0, stdout: /^\[\] \[after\]\nhits.*\n1 +100% +\/etcdserverpb.KV\/Range override \{\}/ },
    'it is one line in a CI job',
  );
});

await t.test('TLS on either side, with client certificates', async (t) => {
  const folder = scratch();
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(folder, name));
  await run([
    'openssl',
    'req',
    '-x509',
    '-newkey',
    'ec',
    '-pkeyopt',
    'ec_paramgen_curve:P-256',
    '-nodes',
    '-subj',
    '/CN=shop.test',
    '-addext',
    'subjectAltName=DNS:shop.test,IP:10.0.0.1',
    '-out',
    cert,
    '-keyout',
    key,
  ]);
  const [certificate, secret] = [cert, key].map((file) => readFileSync(file));
  const secure = await startShop(t, {
    credentials: grpc.ServerCredentials.createSsl(
      certificate,
      [{ cert_chain: certificate, private_key: secret }],
      true,
    ),
  });
  const plain = await startShop(t);
  const front = [`--tls-cert=${cert}`, `--tls-key=${key}`, `--tls-ca=${cert}`];
  const back = [
    `--upstream-ca=${cert}`,
    `--upstream-cert=${cert}`,
    `--upstream-key=${key}`,
    '--upstream-servername=shop.test',
  ];
  const over = (port, ...own) =>
    shopClient(t, port, {
      credentials: grpc.credentials.createSsl(certificate, ...own),
      'grpc.ssl_target_name_override': 'shop.test',
    });
  const real = { status: 'OK', replies: [{ text: 'real' }] };

  t.match(
    await call(over((await proxyCommand(t, plain.port, ...front)).port, secret, certificate), ORDER),
    real,
  );
  t.match(await call(shopClient(t, (await proxyCommand(t, secure.port, ...back)).port), ORDER), real);
  const behind = async (...values) => call(shopClient(t, (await proxyCommand(t, ...values)).port), ORDER);
  t.match(
    await behind(
      secure.port,
      ...back.filter((flag) => !flag.includes('servername')),
      '--upstream-servername=10.0.0.1',
    ),
    real,
  );
  for (const [values, details] of [
    [[secure.port, '--upstream-tls'], /self.signed certificate/],
    [
      [secure.port, ...back.filter((flag) => !flag.includes('servername')), '--upstream-servername=10.0.0.2'],
      /10.0.0.2 is not in the cert's list/,
    ],
    [[plain.port, '--upstream-tls'], /failed: it does not speak TLS$/],
  ])
    t.match(await behind(...values), { status: 'UNAVAILABLE', details });

  const { port } = await proxyCommand(t, secure.port, ...front, ...back);
  const text = 'x'.repeat(3_000_000);
  t.ok((await call(over(port, secret, certificate), ORDER, { text })).replies[0].text === `real ${text}`);
  t.match(
    await call(over(port), ORDER),
    { status: 'UNAVAILABLE' },
    'a client with no certificate is refused',
  );
  await hold(t, [
    'disrupt',
    specFile({
      grpc: {
        port,
        tls: { ca: cert, cert, key, servername: 'shop.test' },
        endpoints: [{ endpoint: ORDER, error: 'ABORTED' }],
      },
    }),
  ]);
  t.match(await call(over(port, secret, certificate), ORDER), { status: 'ABORTED' });
});

await t.test('one file holds alterations of calls and rules on messages', async (t) => {
  const shop = await startShop(t);
  const rules = specFile({
    proto: SHOP_PROTO,
    grpc: {
      endpoints: [
        { endpoint: ORDER, override: { text: 'fake' } },
        { endpoint: UPLOAD, error: 'ABORTED', afterMessages: 2 },
      ],
    },
    faults: [{ when: { field: 'count', equals: 2 }, do: 'drop' }],
  });
  const { port, running } = await proxyCommand(t, shop.port, '--rules', rules);
  const client = shopClient(t, port);
  t.equal((await call(client, UPLOAD)).status, 'ABORTED');
  t.ok(await until('the handler has had the counted requests', () => shop.handled[0]?.requests === 2));
  t.same((await call(client, ORDER)).replies, [{ text: 'fake' }]);
  t.same((await call(client, CATALOG)).replies, [{ count: 1 }, { count: 3 }]);
  running.kill('SIGINT');
  t.equal((await running).exitCode, 0);
});

await t.test('bad usage is refused by name', async (t) => {
  const { port } = await startShop(t);
  const rules = (endpoint) => ['--rules', specFile({ grpc: { endpoints: [endpoint] } })];
  const cases = [
    [['--upstream=localhost:5300'], /another server's address/],
    [['--listen=nowhere'], /--listen: expected HOST:PORT/],
    [['--allow-unauthenticated=yes'], /--allow-unauthenticated: .*loopback/],
    [['--protocol=tcp', '--upstream-tls'], /--upstream-tls goes only with --protocol grpc/],
    [[`--tls-cert=${SHOP_PROTO}`], /--tls-cert and --tls-key go together/],
    [[`--upstream-ca=${SHOP_PROTO}`], /--upstream-ca: .* is not a PEM file/],
    [['--proto=/run/none.proto'], /none.proto: there is no such file/],
    [rules({ endpoint: ORDER, override: { text: 'a' } }), /needs the reply's type/],
    [
      [...rules({ endpoint: '/shop.Shop/odrer', error: 'OK' }), '--proto', SHOP_PROTO],
      /Did you mean \/shop.Shop\/order/,
    ],
  ];
  const defaults = ['--protocol=grpc', '--listen=5300', '--upstream=5301'];
  const proxy = (flags) =>
    gremlins([
      'proxy',
      ...defaults.filter((each) => !flags.some((flag) => flag.startsWith(each.replace(/=.*/, '=')))),
      ...flags,
    ]);
  for (const [flags, stderr] of cases) t.match(await proxy(flags), { exitCode: 2, stderr });
  t.match(await proxy([`--listen=${port}`]), { failed: true, stderr: /cannot listen on .*: it is in use/ });
  const failed = await proxy([...rules({ endpoint: ORDER, error: 'OK' }), '--', 'false']);
  t.match(failed, { exitCode: 1, stderr: /false exited with status 1/ });
  const [, trace] = failed.stdout.match(/^replay: gremlins replay (\S+) -- false$/m);
  t.match(await gremlins(['replay', trace, '--', 'false']), {
    exitCode: 1,
    stderr: /grpc: disrupt \/shop.Shop\/order/,
  });
});
