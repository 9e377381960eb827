import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { metafaults, tcp } from '../../src/index.ts';
import { enterLab } from '../helpers/lab.ts';
import { dial, echo, exchange, serve, startProxy, watch } from '../helpers/proxy.ts';
import { until } from '../helpers/wait.ts';

enterLab();

const before = async (t, onSocket, faults, seed) =>
  startProxy(t, { protocol: 'tcp', upstream: await serve(t, onSocket), faults }, seed);
const descriptors = () => readdirSync('/proc/self/fd').length;

async function timed(work) {
  const began = performance.now();
  return { result: await work(), took: performance.now() - began };
}

t.test('with no rules, bytes pass unchanged in both directions', async (t) => {
  const { port } = await before(t, echo);
  const data = randomBytes(20e6).toString('latin1');
  t.ok((await exchange(t, port, Buffer.from(data, 'latin1'))) === data);
});

t.test('latency is added in its direction, and jitter keeps the order', async (t) => {
  const arrivals = [];
  const { port } = await before(
    t,
    (socket) => echo(socket.on('data', () => arrivals.push(performance.now()))),
    [{ do: { latency: '150ms', jitter: '50ms' }, direction: 'downstream' }],
  );
  const socket = dial(t, port);
  const began = performance.now();
  const answered = once(socket, 'data').then(() => performance.now());
  for (const letter of 'abcdefghij') await setTimeout(3, socket.write(letter));
  await socket.end().outcome;
  t.equal(socket.text(), 'abcdefghij');
  t.ok((await answered) - arrivals[0] >= 99 && arrivals[0] > began);
});

t.test('latency loses nothing with thousands of writes in flight', async (t) => {
  const { port } = await before(t, echo, [tcp.latency('100ms', { jitter: '90ms' })]);
  const socket = dial(t, port);
  const lines = Array.from({ length: 5000 }, (_, index) => `${index}\n`);
  for (const line of lines) await new Promise((resolve) => socket.write(line, () => setImmediate(resolve)));
  await socket.end().outcome;
  t.ok(socket.text() === lines.join(''));
});

t.test('bandwidth, slicing and a slow close', async (t) => {
  const through = async (fault, data) => {
    const socket = dial(t, (await before(t, echo, [fault])).port);
    return { ...(await timed(() => socket.end(data).outcome)), socket };
  };
  const limited = await through({ do: { bandwidth: '200KB', direction: 'upstream' } }, 'x'.repeat(100_000));
  t.ok(limited.took >= 450 && limited.socket.text().length === 100_000, `${limited.took} ms`);
  const sliced = await through(tcp.slice(3, { direction: 'downstream', gap: '5ms' }), 'abc'.repeat(20));
  // A reader that is kept waiting gets two slices at once.
  t.same(new Set(sliced.socket.chunks.map((chunk) => String(chunk).replaceAll('abc', ''))), new Set(['']));
  t.equal(Math.min(...sliced.socket.chunks.map(({ length }) => length)), 3);
  t.ok(sliced.took >= 94 && sliced.socket.text().length === 60, `${sliced.took} ms`);
  const uneven = await through(tcp.slice(3, { direction: 'downstream', gap: '5ms' }), 'abcdefghij');
  t.equal(uneven.socket.text(), 'abcdefghij', 'a last slice may be short');
  const slow = await through({ do: { slowClose: '200ms' }, direction: 'downstream' }, 'a');
  t.ok(slow.took >= 199 && slow.socket.text() === 'a');
});

t.test('a limit closes after exactly that many bytes', async (t) => {
  const { port } = await before(t, (socket) => socket.write('x'.repeat(1e6)), [{ do: { limit: '1KiB' } }]);
  const socket = dial(t, port);
  t.same([await socket.outcome, socket.text().length], ['end', 1024]);
});

t.test('reset reaches both ends, and with a direction waits for bytes', async (t) => {
  let server;
  const greet = (socket) => {
    server = watch(socket);
    socket.write('hello');
  };
  const { port } = await before(t, greet, [tcp.reset(0, { direction: 'upstream' })]);
  const socket = dial(t, port);
  await socket.has('hello');
  socket.write('request');
  t.same([await socket.outcome, await server.outcome, server.text()], ['ECONNRESET', 'ECONNRESET', '']);
  t.equal(await dial(t, (await before(t, echo, [{ do: 'reset' }])).port).outcome, 'ECONNRESET');
});

t.test('a stall holds an open connection, and removing faults in any order lets go of all', async (t) => {
  const { port, hold } = await before(t, echo);
  const socket = dial(t, port);
  socket.write('a');
  await socket.has('a');
  const releases = [await hold(tcp.stall()), await hold(tcp.latency('1h')), await hold(tcp.bandwidth(1))];
  socket.end('b'.repeat(1000));
  for (const index of [1, 2, 0]) {
    await setTimeout(30);
    t.equal(socket.text(), 'a');
    await releases[index]();
  }
  t.same([await socket.outcome, socket.text().length], ['end', 1001]);
  const timedStall = await before(t, echo, [{ do: { stall: '150ms' } }]);
  const { result, took } = await timed(() => exchange(t, timedStall.port, 'a'));
  t.ok(result === 'a' && took >= 149);
});

t.test('probability is by connection, and the seed repeats it', async (t) => {
  const pattern = async (fault, seed) => {
    const { port, stop } = await before(t, echo, [fault], seed);
    let outcomes = '';
    for (let count = 0; count < 60; count++) outcomes += (await exchange(t, port, 'a')) || '-';
    await stop();
    return outcomes;
  };
  const first = await pattern({ do: 'reset', probability: 0.5 }, 1);
  t.ok(Math.abs(first.split('-').length - 31) < 19, first);
  t.equal(await pattern(metafaults.maybeFault(0.5, tcp.reset()), 1), first);
  t.not(await pattern({ do: 'reset', probability: 0.5 }, 2), first);
});

for (const [protocol, faults] of [
  ['tcp'],
  ['tcp', [tcp.latency('5ms')]],
  ['jsonl', [{ do: { delay: '5ms' } }]],
]) {
  const name = `${protocol}${faults ? ' with a fault' : ''}`;
  const line = `"${'x'.repeat(65_533)}"\n`;

  t.test(`${name}: a late reply arrives whole after the client's FIN`, async (t) => {
    const upstream = await serve(t, (socket) =>
      socket.resume().on('end', () => setTimeout(100).then(() => socket.end(line.repeat(100)))),
    );
    const { port } = await startProxy(t, { protocol, upstream, faults });
    t.ok((await exchange(t, port, '"request"\n')) === line.repeat(100));
  });

  t.test(`${name}: a slow reader slows the writer, and descriptors return to base`, async (t) => {
    let reader;
    const { port } = await startProxy(t, {
      protocol,
      upstream: await serve(t, (socket) => (reader = socket)),
      faults,
    });
    const base = descriptors();
    const writer = connect(port, '127.0.0.1').resume();
    let written = 0;
    const isTaken = () => writer.write(line) || Promise.race([once(writer, 'drain'), setTimeout(400, false)]);
    do written += line.length;
    while (written < 200e6 && (await isTaken()));
    t.ok(written < 64e6, `${written} bytes went in while none came out`);
    let read = 0;
    await until('the server has the connection', () => reader);
    reader.on('data', (chunk) => (read += chunk.length)).on('end', () => reader.end());
    await once(writer.end(), 'close');
    t.equal(read, written);
    await until('the descriptors are closed', () => descriptors() <= base);
  });
}

t.test('1,000 toggles finish among stalled and resetting peers, and leave nothing behind', async (t) => {
  const { port, hold, stop } = await before(t, echo);
  const base = descriptors();
  const open = () => connect(port, '127.0.0.1').on('error', () => {});
  const stalled = Array.from({ length: 3 }, open);
  for (const socket of stalled) socket.write(Buffer.alloc(30e6));
  const steady = dial(t, port);
  const kinds = [tcp.stall(), tcp.latency('1h'), tcp.bandwidth(10), tcp.slice(1), tcp.slowClose('1h')];
  for (let count = 0; count < 1000; count++) {
    const release = await hold(kinds[count % kinds.length]);
    steady.write(`${count},`);
    const rude = open();
    rude.write('x', () => rude.resetAndDestroy());
    await release();
  }
  await steady.end().outcome;
  t.equal(steady.text(), Array.from({ length: 1000 }, (_, count) => `${count},`).join(''));
  for (const socket of stalled) socket.resetAndDestroy();
  await until('the descriptors are closed', () => descriptors() <= base);
  await stop();
});

t.test('an upstream that is down resets the client, and is reported', async (t) => {
  const { port, stop } = await startProxy(t, {
    protocol: 'tcp',
    upstream: 9,
    faults: [{ name: 'slow', do: { latency: '1s' } }],
  });
  t.equal(await dial(t, port).outcome, 'ECONNRESET');
  t.match(await stop(), [/cannot reach 127.0.0.1:9: .*ECONNREFUSED/, 'slow hit no connections']);
});

t.test(
  'with the upstream down, a stall holds the client, and its end tries the upstream again',
  async (t) => {
    const upstream = 7009;
    const { port, hold, stop, warnings } = await startProxy(t, { protocol: 'tcp', upstream });
    const isHeld = async (socket, count) => {
      await until('the upstream has refused', () => warnings().length >= count);
      return Promise.race([socket.outcome, setTimeout(100, true)]);
    };
    let release = await hold(tcp.stall('1h', { direction: 'downstream' }));
    const refused = dial(t, port);
    refused.write('a');
    t.equal(await isHeld(refused, 1), true);
    await release();
    t.equal(await refused.outcome, 'ECONNRESET', 'it is still down');

    release = await hold(tcp.stall());
    const served = dial(t, port).end('held');
    t.equal(await isHeld(served, 2), true);
    const server = createServer({ allowHalfOpen: true }, echo).listen(upstream, '127.0.0.1');
    await once(server, 'listening');
    await release();
    t.same([await served.outcome, served.text()], ['end', 'held'], 'it has come up, and nothing was lost');
    server.close();
    t.notMatch((await stop()).join(), /hit no connections/);

    const brief = await startProxy(t, { protocol: 'tcp', upstream, faults: [tcp.stall('150ms')] });
    const { result, took } = await timed(() => dial(t, brief.port).outcome);
    t.ok(result === 'ECONNRESET' && took >= 149, `${result} after ${took} ms`);
  },
);

t.test('a stall hides the death of the upstream, and keeps no socket of a client that left', async (t) => {
  let server;
  const { port, hold } = await before(t, (socket) => (server = socket));
  const socket = dial(t, port);
  await until('the server has the connection', () => server);
  const release = await hold(tcp.stall());
  server.resetAndDestroy();
  t.equal(await Promise.race([socket.outcome, setTimeout(100, 'held')]), 'held');
  await release();
  t.equal(await socket.outcome, 'ECONNRESET');

  const down = await startProxy(t, { protocol: 'tcp', upstream: 9, faults: [tcp.stall()] });
  const base = descriptors();
  const clients = Array.from({ length: 5 }, () => dial(t, down.port));
  await until('the upstream has refused', () => down.warnings().length === clients.length);
  for (const client of clients) client.resetAndDestroy();
  await until('the descriptors are closed', () => descriptors() <= base);
});
