import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import grpc from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import t from 'tap';
import { and, faults, messages, metafaults, tcp, triggers } from '../../src/index.ts';
import { gremlins, status, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { fixture, isStopped, run, start, startServer } from '../helpers/processes.ts';
import { dial, echo, exchange, listening, serve, startProxy } from '../helpers/proxy.ts';
import { until } from '../helpers/wait.ts';

enterLab();

const lines = (types) => [...types].map((type) => `{"type":"${type}","n":1}\n`).join('');
const typesIn = (text) => [...text.matchAll(/"type":"(\w)"/g)].map(([, type]) => type).join('');
const sent = (type) => ({ from: 'client', type });
const before = async (t, rules, more) =>
  startProxy(t, { protocol: 'jsonl', upstream: await serve(t, echo), faults: rules, ...more });

t.test('each behaviour acts at once, from a file and from TypeScript', async (t) => {
  const [a, b, c] = ['a', 'b', 'c'].map(lines);
  for (const [data, code, expected] of [
    ['drop', messages.drop(), a + c],
    ['duplicate', messages.duplicate(), lines('abbc')],
    [{ set: { n: [5] } }, messages.set('n', [5]), a + b.replace('1', '[5]') + c],
    [{ increment: { n: -3 } }, messages.increment('n', -3), a + b.replace('1', '-2') + c],
    [{ corrupt: 16 }, messages.corrupt(16), a + b.replace('1', '0') + c],
    [{ delay: '30ms' }, messages.delay('30ms'), lines('abc')],
    [{ delay: '200ms', overtake: true }, messages.delay('200ms', { overtake: true }), lines('acb')],
    [{ delay: { steps: 1 } }, messages.delay({ steps: 1 }), lines('acb')],
  ]) {
    const inCode = metafaults.when(and(messages.from('client'), messages.type('b')), code);
    for (const rule of [{ when: sent('b'), do: data }, inCode]) {
      const { port, events, stop } = await before(t, [rule]);
      t.equal(await exchange(t, port, a + b + c), expected, JSON.stringify(data));
      t.same(await stop(), []);
      t.same(events.find(({ type }) => type === 'message-fault').do, data, 'traced as it was written');
    }
  }
});

t.test('untouched messages keep their bytes, and rubbish is reported and passes', async (t) => {
  const { port, stop } = await before(t, [{ name: 'idle', when: { type: 'z' }, do: 'drop' }], {
    maxMessage: '1KB',
  });
  const input = `{ "type" : "a", "n": 1.0 }\r\n\n${'not json\n'.repeat(50)}"${'x'.repeat(5000)}"\n{"type":"z`;
  t.equal(await exchange(t, port, input), input);
  const warnings = await stop();
  t.match(warnings[0], /from client to upstream: a message of 9 bytes cannot be decoded/);
  t.match(warnings.slice(10), ['idle hit no messages', /^\d+ more problems were not logged/]);
});

t.test('nth counts across connections, whatever stands before it in the condition', async (t) => {
  const second = messages.nth([2, 4], and(messages.from('client'), messages.type('a')));
  const { port } = await before(t, [{ when: and(messages.step({ above: 2 }), second), do: 'drop' }]);
  t.equal(typesIn(await exchange(t, port, lines('aba'))), 'ab');
  t.equal(typesIn(await exchange(t, port, lines('abaa'))), 'aba');
});

t.test('the seed repeats which messages a probability hits', async (t) => {
  const input = lines('abcdefghijklmnopqrstuvwxyz');
  const pattern = async (seed) => {
    const rules = [{ when: { from: 'client' }, do: 'drop', probability: 0.5 }];
    const { port } = await startProxy(
      t,
      { protocol: 'jsonl', upstream: await serve(t, echo), faults: rules },
      seed,
    );
    return typesIn(await exchange(t, port, input));
  };
  const first = await pattern(1);
  t.equal(await pattern(1), first);
  t.not(await pattern(2), first);
});

t.test('a cut holds messages until heal, and what a rule holds goes when the rule ends', async (t) => {
  const { port, hold } = await before(t, [
    { when: sent('p'), do: 'partition' },
    { when: { type: 'h', samePartition: false }, do: 'heal' },
  ]);
  const socket = dial(t, port);
  const isHeld = async (type) => {
    socket.write(lines(type));
    await setTimeout(50);
    return !socket.text().includes(lines(type));
  };
  t.ok(await isHeld('p'));
  socket.write(lines('h'));
  await socket.has(lines('ph'));
  for (const [type, rule] of [
    ['d', messages.delay('1h')],
    ['i', messages.isolate()],
  ]) {
    const release = await hold(rule);
    t.ok(await isHeld(type));
    await release();
    await socket.has(lines(type));
  }
});

t.test('status lists the rules in force, and none of a proxy that was killed', async (t) => {
  const env = { GREMLINS_STATE_DIR: join(scratch(), 'state') };
  const upstream = await serve(t, echo);
  const module = writeModule(`import { messages } from 'gremlins-chaos';
    const rule = { name: 'lossy', do: 'drop' };
    const link = triggers.Proxy({ protocol: 'jsonl', listen: 0, upstream: ${upstream}, faults: [rule] });
    export const profile = [link, triggers.Periodic(0.01, link.inject(messages.duplicate(), '1h'))];`);
  const running = gremlins(['-p', module], { env });
  t.teardown(() => void running.kill('SIGKILL'));
  await running.logged(/apply duplicate/);
  const [standing, injected] = await status({ env });
  const summary = `apply lossy to the messages of 127.0.0.1:${upstream}`;
  t.match(standing, { summary, remaining: null, owner: running.pid, orphaned: false });
  t.ok(injected.remaining > 3500 && injected.remaining < 3600);
  t.match((await gremlins(['status'], { env })).stdout, /until stopped +\d+ +apply lossy.*last took hold/s);
  running.kill('SIGKILL');
  await running;
  t.same(await status({ env }), []);
  await gremlins(['heal'], { env });
  t.same(readdirSync(join(env.GREMLINS_STATE_DIR, 'listings')), []);

  const { hold } = await before(t, []);
  const count = async () => (await status()).filter((each) => each.summary.includes('corrupt')).length;
  const release = await hold(messages.corrupt());
  t.equal(await count(), 1);
  await release();
  t.equal(await count(), 0);
});

t.test('a message can set off a fault on the host, or on the upstream', async (t) => {
  const [server, other] = [await startServer(t), await startServer(t)];
  const { port, stop } = await startProxy(t, {
    protocol: 'jsonl',
    upstream: server.port,
    faults: [
      metafaults.when(messages.type('o'), faults.pauseDaemons([other.target], '1h')),
      { when: sent('p'), do: 'pause' },
      { when: { type: 'h', not: { up: 'upstream' } }, do: 'heal' },
      { when: sent('k'), do: 'crash' },
    ],
  });
  const socket = dial(t, port);
  socket.write(lines('o'));
  await socket.has(lines('o'));
  t.ok(isStopped(other.pid), 'the message went on once the pause had taken hold');
  socket.write(lines('p'));
  await until('the upstream is paused', () => isStopped(server.pid));
  await until('it answers again', () => socket.write(lines('h')) && socket.text().includes(lines('p')));
  await until(
    'the upstream is killed',
    () => (socket.writable && socket.write(lines('k')) && false) || server.pids().length === 0,
  );
  await stop();
  t.notOk(isStopped(other.pid), 'the fault ends with the proxy');
});

t.test("a user's function may wait, and one that throws harms no message", async (t) => {
  const { port, events } = await before(t, [
    {
      when: sent('a'),
      do: async (message) => message.sleep('30ms').then(() => message.run(messages.duplicate())),
    },
    { name: 'faulty', when: sent('b'), do: (message) => message.fields.no.such },
  ]);
  t.equal(typesIn(await exchange(t, port, lines('abc'))), 'aabc');
  t.match(
    events.filter(({ failed }) => failed),
    [{ reason: /^faulty: Cannot read/ }],
  );
});

t.test('a behaviour outside its place, or with a bad value, says so', async (t) => {
  await t.rejects(messages.drop()(), /messages.drop needs a message/);
  await t.rejects(tcp.stall()(), /tcp.stall needs a connection/);
  await run('ip address add 10.77.1.1/32 dev lo'.split(' '));
  for (const upstream of ['localhost:7', '127.0.0.2:7', '10.77.1.1:7'])
    await t.rejects(before(t, [], { listen: '0.0.0.0:7', upstream }), /must be another server/);
  t.throws(() => messages.delay(50), /messages.delay: delay: expected a time with its unit/);
  t.throws(() => tcp.latency('1s', { jiter: '1s' }), /Did you mean jitter/);
  t.throws(() => triggers.Proxy({ protocol: 'tcp', listen: 1 }), /upstream: expected a value/);
  await t.rejects(
    before(t, [{ do: { crash: 1 } }]),
    /faults\[0\].do: expected one of the nodes client, upstream, got 1/,
  );
});

t.test('resp, before a real Redis', async (t) => {
  start(t, ['redis-server', '--port', '6379', '--save', '']);
  await listening(6379);
  const { port, stop } = await startProxy(t, {
    protocol: 'resp',
    upstream: 6379,
    faults: [
      { when: { type: 'set', field: 'key', equals: 'stock' }, do: { increment: { 'args.1': 10 } } },
      { when: { field: 'value', equals: 'secret' }, do: { set: { value: null } } },
    ],
  });
  const redis = (...words) => run(['redis-cli', '-3', '-p', `${port}`, ...words]);
  await redis('set', 'stock', '5');
  await redis('set', 'other', 'secret');
  t.same([await redis('get', 'stock'), await redis('get', 'other')], ['15', '']);
  t.match(await redis('command', 'docs'), /summary/);
  await run([
    'redis-benchmark',
    '-p',
    `${port}`,
    '-n',
    '200',
    '-P',
    '16',
    '-c',
    '4',
    '-t',
    'ping,set,lrange_100,mset',
    '-q',
  ]);
  t.same(await stop(), []);
});

t.test('http, between a real client and server', async (t) => {
  const server = createServer((request, response) =>
    request.pipe(response.setHeader('content-type', 'application/json')),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const { port } = await startProxy(t, {
    protocol: 'http',
    upstream: server.address().port,
    faults: [
      { when: { type: 'POST', field: 'body.n', above: 1 }, do: { increment: { 'body.n': 100 } } },
      { when: { type: 'response', field: 'path', equals: '/down' }, do: { set: { status: 503 } } },
    ],
  });
  const post = async (path, n) => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: `{"n":${n}}`,
    });
    return [response.status, (await response.json()).n];
  };
  t.same(
    [await post('/', 1), await post('/', 2), await post('/down', 1)],
    [
      [200, 1],
      [200, 102],
      [503, 1],
    ],
  );
});

t.test('grpc, between a real client and server', async (t) => {
  const proto = fixture('ledger.proto');
  const { Ledger } = grpc.loadPackageDefinition(loadSync(proto, { keepCase: true, longs: Number })).ledger;
  const server = new grpc.Server();
  server.addService(Ledger.service, {
    Post: (call, done) => done(null, call.request),
    Mirror: (call) => call.pipe(call),
  });
  const upstream = await new Promise((resolve) =>
    server.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (_, bound) => resolve(bound)),
  );
  const { port } = await startProxy(t, {
    protocol: 'grpc',
    upstream,
    proto,
    faults: [
      { when: { type: '/ledger.Ledger/Post', from: 'upstream' }, do: { increment: 'amount_cents' } },
      { when: { field: 'account', equals: 'lost' }, do: 'drop' },
      { when: { field: 'account', equals: 'twice', from: 'upstream' }, do: ['duplicate', { delay: '30ms' }] },
    ],
  });
  const client = new Ledger(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), {
    'grpc.default_compression_algorithm': 2,
  });
  t.teardown(() => [client.close(), server.forceShutdown()]);
  t.same(
    await new Promise((resolve) =>
      client.Post({ account: 'a', amount_cents: 5 }, (error, reply) => resolve(error ?? reply)),
    ),
    { account: 'a', amount_cents: 6 },
  );
  const stream = client.Mirror();
  for (const account of ['kept', 'lost', 'twice']) stream.write({ account });
  stream.end();
  t.same(
    (await stream.toArray()).map(({ account }) => account),
    ['kept', 'twice', 'twice'],
  );
});
