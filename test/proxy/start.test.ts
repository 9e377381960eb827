import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { mock } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { endFaults, faults, messages, metafaults, startProxy, tcp } from '../../dist/index.js';
import { gremlins, status } from '../helpers/gremlins.ts';
import { CATALOG, call, ORDER, SHOP_PROTO, shopClient, startShop } from '../helpers/grpc.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { run, SHARED_ROOT, start } from '../helpers/processes.ts';
import { dial, echo, exchange, serve } from '../helpers/proxy.ts';
import { until } from '../helpers/wait.ts';

enterLab();

async function before(t, onSocket, options = {}) {
  const link = await startProxy({ protocol: 'tcp', upstream: await serve(t, onSocket), ...options });
  t.teardown(() => link.close().catch(() => {}));
  return link;
}

async function connected(t, { port }) {
  const socket = dial(t, port);
  socket.write('"hello"\n');
  await socket.has('hello');
  return socket;
}

const summaries = async () => (await status()).map(({ summary }) => summary);

await t.test('rules come and go on an open connection, in either form, and count their hits', async (t) => {
  const link = await before(t, echo);
  t.equal(link.address, `127.0.0.1:${link.port}`);
  const socket = await connected(t, link);
  const slow = await link.add(tcp.latency('100ms'));
  const began = performance.now();
  socket.write('slow');
  await socket.has('slow');
  t.ok(performance.now() - began >= 199);
  const stall = await link.add({ do: 'stall', direction: 'downstream' });
  socket.write('held');
  t.match(await summaries(), [/^apply latency to the connections of 127/, /^apply stall to/]);
  await slow.remove();
  await setTimeout(50);
  t.notMatch(socket.text(), /held/);
  await Promise.all([stall.remove(), stall.remove()]);
  await socket.has('held');
  await connected(t, link);
  t.same([slow.hits, stall.hits, await summaries()], [1, 1, []]);
});

await t.test('a rule on messages counts them as they come', async (t) => {
  const link = await before(t, echo, { protocol: 'jsonl', typeField: 'kind' });
  const socket = await connected(t, link);
  const drop = await link.add({ when: { type: 'vote' }, do: 'drop' });
  const raise = await link.add(metafaults.when(messages.from('upstream'), messages.increment('n')));
  socket.write('{"kind":"vote","n":1}\n{"kind":"vote","n":3}\n{"kind":"ping","n":5}\n');
  await socket.has('"n":6');
  await drop.remove();
  socket.write('{"kind":"vote","n":7}\n');
  await socket.has('"n":8');
  t.same([drop.hits, raise.hits, socket.text().match(/vote/g).length], [2, 2, 1]);
});

await t.test('messages pass under fake timers, also those of many connections at once', async (t) => {
  const link = await before(t, echo, { protocol: 'jsonl', faults: [{ when: { type: 'vote' }, do: 'drop' }] });
  const sockets = Array.from({ length: 30 }, () => dial(t, link.port));
  mock.timers.enable();
  t.teardown(() => mock.timers.reset());
  const talk = async (socket, index) => {
    const heard = [];
    for (let turn = 0; turn < 20; turn++) {
      socket.write(`{"type":"vote"}\n[${index},${turn}]\n`);
      heard.push(JSON.parse((await once(socket, 'data'))[0]));
    }
    return heard;
  };
  t.same(
    await Promise.all(sockets.map(talk)),
    sockets.map((_, index) => Array.from({ length: 20 }, (_, turn) => [index, turn])),
  );
});

await t.test('gRPC takes alterations of calls beside rules on messages', async (t) => {
  const link = await startProxy({ protocol: 'grpc', upstream: (await startShop(t)).port, proto: SHOP_PROTO });
  t.teardown(link.close);
  const client = shopClient(t, link.port);
  const lost = await link.add({ endpoint: ORDER, error: 'NOT_FOUND', times: 2 });
  const second = { type: CATALOG, from: 'upstream', field: 'count', equals: 2 };
  const dropped = await link.add({ when: second, do: 'drop' });
  const order = async () => (await call(client, ORDER)).status;
  t.same([await order(), await order(), await order(), lost.hits], ['NOT_FOUND', 'NOT_FOUND', 'OK', 2]);
  t.same([(await call(client, CATALOG)).replies, dropped.hits], [[{ count: 1 }, { count: 3 }], 1]);
  const other = await link.add({ endpoint: ORDER, override: { text: 'sold out' } });
  t.same((await call(client, ORDER)).replies, [{ text: 'sold out' }]);
  await other.remove();
  t.same((await call(client, ORDER)).replies, [{ text: 'real' }]);
  await t.rejects(link.add({ endpoint: '/shop.Shop/ordre', error: 'ABORTED' }), /ordre/);
});

await t.test('disabled, it refuses clients; enabled, it has the same port and rules', async (t) => {
  const link = await before(t, echo);
  const socket = await connected(t, link);
  await link.add(tcp.limit(3, { direction: 'downstream' }));
  await Promise.all([link.disable(), link.enable(), link.disable()]);
  t.same([await socket.outcome, await dial(t, link.port).outcome], ['end', 'ECONNREFUSED']);
  t.match(await summaries(), [/limit/, `refuse connections on ${link.address}`]);
  await link.enable();
  t.equal(await exchange(t, link.port, 'abcdef'), 'abc');
});

await t.test('closing it loses what a rule held, and it then takes nothing more', async (t) => {
  let received = '';
  let isClosed = false;
  const link = await before(t, (socket) =>
    socket.on('data', (chunk) => (received += chunk)).on('end', () => (isClosed = true)),
  );
  const stall = await link.add(tcp.stall());
  dial(t, link.port).write('request');
  await until('it is held', () => stall.hits);
  await setTimeout(20);
  await link.close();
  await until('the server hears of it', () => isClosed);
  t.same([received, await summaries()], ['', []]);
  for (const use of [() => link.add(tcp.stall()), link.enable, link.disable])
    await t.rejects(use(), /the proxy on 127.0.0.1:\d+ has been closed/);
  await t.resolves(Promise.all([stall.remove(), link.close()]));
});

await t.test('it closes with its signal, with the fault that started it, and on heal', async (t) => {
  const isRefused = (port) => until('it is closed', async () => (await exchange(t, port, 'a')) === '');
  const controller = new AbortController();
  const signalled = await before(t, echo, { signal: controller.signal });
  controller.abort();
  t.ok(await isRefused(signalled.port));
  await t.rejects(before(t, echo, { signal: controller.signal }), { name: 'AbortError' });

  const pause = faults.pauseDaemons([{ pid: start(t, ['sleep', '600']) }], 600);
  const inner = await metafaults.during(pause, () => before(t, echo))();
  t.equal(await dial(t, inner.port).outcome, 'ECONNREFUSED');

  const healed = await before(t, echo);
  await gremlins(['heal']);
  t.ok(await isRefused(healed.port));
  await t.rejects(healed.close(), /ended early by `gremlins heal`/);
});

await t.test('endFaults leaves a proxy listening, with only the rules that it started with', async (t) => {
  const link = await before(t, echo, { faults: [tcp.limit(3, { direction: 'downstream' })] });
  await link.add(tcp.reset());
  await link.disable();
  const late = link.add(tcp.stall());
  await endFaults();
  await late;
  t.equal(await exchange(t, link.port, 'abcdef'), 'abc');
});

await t.test('a seed repeats its draws', async (t) => {
  const pattern = async (seed) => {
    const link = await before(t, echo, { seed });
    await link.add({ do: 'reset', probability: 0.5 });
    let outcomes = '';
    for (let count = 0; count < 40; count++) outcomes += (await exchange(t, link.port, 'a')) || '-';
    return outcomes;
  };
  t.equal(await pattern(1), await pattern(1));
  t.not(await pattern(1), await pattern(2));
});

await t.test('a mistake is refused at once, and a rule that throws fails the close', async (t) => {
  const link = await before(t, echo);
  const lines = await before(t, echo, { protocol: 'jsonl' });
  const cases = [
    [() => startProxy(), /^startProxy: expected object/],
    [() => startProxy({ protocol: 'tcp' }), /^startProxy: upstream: expected a value/],
    [() => startProxy({ protocol: 'tcp', upstream: 'db' }), /^startProxy: upstream: expected HOST:PORT/],
    [() => startProxy({ protocol: 'tcp', upstream: 1, sead: 1 }), /Did you mean seed/],
    [() => startProxy({ protocol: 'tcp', upstream: 1, rules: [] }), /The rules themselves go under faults/],
    [() => startProxy({ protocol: 'htp', upstream: 1 }), /Did you mean http/],
    [() => startProxy({ protocol: 'tcp', upstream: 1, listen: link.port }), /it is in use/],
    [() => startProxy({ protocol: 'resp', upstream: 1, faults: [tcp.stall()] }), /needs a connection/],
    [() => link.add({ do: { latency: 100 } }), /^add: do.latency: expected a time with its unit/],
    [() => link.add(tcp.stall), /tcp.stall makes a rule, and was not called/],
    [() => link.add(tcp.stall(), '1s'), /an argument too many/],
    [() => link.add(metafaults.maybeFault(0.5, messages.drop())), /messages.drop needs a message/],
    [() => lines.add(tcp.latency('1s')), /tcp.latency needs a connection/],
  ];
  for (const [mistake, message] of cases) await t.rejects(mistake(), { name: 'InputError', message });
  await lines.add(function broken() {
    throw new Error('no such field');
  });
  await connected(t, lines);
  await t.rejects(lines.close(), /a rule failed: broken: no such field/);
});

await t.test('after close, nothing keeps the process alive', async (t) => {
  const file = join(scratch(), 'script.cjs');
  const script = `const { startProxy, tcp } = require('${SHARED_ROOT}/dist/index.cjs');
    const rules = { tcp: [tcp.latency('1h'), tcp.reset('1h')], jsonl: [{ do: { delay: '1h' } }], grpc: [] };
    Promise.all(Object.keys(rules).map(async (protocol) => {
      const link = await startProxy({ protocol, upstream: ${await serve(t, echo)} });
      for (const rule of rules[protocol]) await link.add(rule);
      require('net').connect(link.port, link.host).on('error', () => {}).resume().write('1\\n');
      await require('timers/promises').setTimeout(100);
      await link.close();
    })).then(() => setTimeout(() => console.log(process.getActiveResourcesInfo()), 2000).unref());`;
  writeFileSync(file, script);
  t.equal(await run([process.execPath, file]), '');
});
