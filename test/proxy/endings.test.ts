// What the proxy has read goes on, however soon after it the connection ends or the rules change.
import { once } from 'node:events';
import { connect, createServer } from 'node:http2';
import t from 'tap';
import { startProxy } from '../../dist/index.js';
import { enterLab } from '../helpers/lab.ts';
import { dial, serve, watch } from '../helpers/proxy.ts';
import { until } from '../helpers/wait.ts';

enterLab();

const [PING, BYE] = ['{"type":"ping"}\n', '{"type":"bye"}\n'];

/** Both ends of one connection. With no protocol, there is no proxy between them. */
async function ends(t, protocol, faults = []) {
  let server;
  const upstream = await serve(t, (socket) => {
    server = watch(socket);
  });
  const link = protocol && (await startProxy({ protocol, upstream, faults }));
  t.teardown(() => link?.close());
  const client = dial(t, link?.port ?? upstream);
  // Until a message has passed, the proxy may not be reading yet.
  client.write(PING);
  await until('the connection is made', () => server?.text() === PING);
  server.chunks.length = 0;
  return { link, client, server };
}

for (const ending of ['close', 'reset']) {
  await t.test(`a reply that came just before a ${ending} is delivered`, async (t) => {
    const { client, server } = await ends(t, 'jsonl', [{ when: { type: 'bye' }, do: ending }]);
    // The kernel may report first the socket that it reported last, which must not be the client's.
    server.write(PING);
    await client.has(PING);
    server.write(PING);
    client.write(BYE);
    await client.outcome;
    t.equal(client.text(), PING + PING);
  });
}

const changes = {
  'the proxy is disabled': (link) => link.disable(),
  'a rule is added': (link) => link.add({ when: { type: 'bye' }, do: 'drop' }),
};
for (const [name, change] of Object.entries(changes)) {
  await t.test(`a message that came just before ${name} is delivered`, async (t) => {
    const [{ link, client, server }, other] = [await ends(t, 'jsonl'), await ends(t)];
    client.write(BYE);
    other.server.write('.');
    await once(other.client, 'data');
    await change(link);
    client.end();
    await server.outcome;
    t.equal(server.text(), BYE);
  });
}

await t.test('an answer to a client whose server has half-closed harms neither direction', async (t) => {
  const rule = { when: { type: 'GET' }, do: { respond: { error: 'ERR no' } } };
  let server;
  const upstream = await serve(t, (socket) => {
    server = watch(socket).once('data', () => socket.end('+OK\r\n'));
  });
  const link = await startProxy({ protocol: 'resp', upstream, faults: [rule] });
  t.teardown(link.close);
  const client = dial(t, link.port);
  client.write('SET a 1\r\n');
  await client.outcome;
  client.write('GET a\r\nSET b 2\r\n');
  await server.has('SET b');
  client.end('SET c 3\r\n');
  t.same([await server.outcome, server.text()], ['end', 'SET a 1\r\nSET b 2\r\nSET c 3\r\n']);
});

await t.test('a gRPC message that a reset follows at once is delivered', async (t) => {
  const message = Buffer.from([0, 0, 0, 0, 2, 8, 1]);
  const server = createServer().on('stream', (stream) => {
    stream.on('error', () => {}).respond({ ':status': 200, 'content-type': 'application/grpc' });
    stream.once('data', () => stream.write(message, () => stream.destroy(new Error('crashed'))));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const faults = [{ when: { type: '/shop.Shop/other' }, do: 'drop' }];
  const link = await startProxy({ protocol: 'grpc', upstream: server.address().port, faults });
  const client = connect(`http://${link.address}`);
  t.teardown(() => Promise.all([client.destroy(), server.close(), link.close()]));
  const headers = { ':method': 'POST', ':path': '/shop.Shop/order', 'content-type': 'application/grpc' };
  const call = watch(client.request(headers));
  await once(call, 'response');
  call.write(message);
  await call.outcome;
  t.same(call.chunks, [message]);
});
