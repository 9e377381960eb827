// The relay in front of an upstream that is slow, frozen, leaving or dying.
import { once } from 'node:events';
import http2 from 'node:http2';
import net from 'node:net';
import { promisify } from 'node:util';
import { execa } from 'execa';
import t from 'tap';
import { Flag, Frame, frameReader } from '../../../src/proxy/http2/frames.ts';
import { startProxy } from '../../helpers/grpc.ts';
import { enterLab } from '../../helpers/lab.ts';
import { until } from '../../helpers/wait.ts';
import { echo, exchange, frame, framed, ignore, PATH, serve, through } from './peers.ts';

enterLab();
const ping = (client) => promisify(client.ping).call(client);

/** A client and a proxy, with a cable to the upstream that can stop carrying the proxy's bytes. */
async function withCable(t, onStream, options) {
  const upstream = await serve(t, onStream);
  const cable = {};
  const server = net.createServer((near) => {
    const far = net.connect(upstream.port, '127.0.0.1');
    near.on('error', ignore).pipe(far.on('error', ignore)).pipe(near);
    Object.assign(cable, { freeze: () => near.unpipe(far), thaw: () => near.pipe(far) });
    cable.cut = () => [near, far].map((socket) => socket.destroy());
    t.teardown(cable.cut);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void server.close());
  const port = await startProxy(t, server.address().port, options);
  const client = http2.connect(`http://127.0.0.1:${port}`, { maxSessionMemory: 200 });
  t.teardown(() => client.destroy());
  const open = (headers) =>
    client.request({ ':method': 'POST', ':path': PATH, ...headers }).on('error', ignore);
  return { upstream, cable, client, open };
}

await t.test("an upstream that dies in the middle of a message is UNAVAILABLE to Go's client", async (t) => {
  const upstream = await serve(t, (stream) => {
    stream.respond({ 'content-type': 'application/grpc' });
    // The answer to the ping shows that the proxy has read the half message.
    stream.write(framed(Buffer.alloc(100)).subarray(0, 50), () => stream.session.ping(upstream.stop));
  });
  const warnings = [];
  const port = await startProxy(t, upstream.port, { warn: (message) => warnings.push(message) });
  const flags = [`--endpoints=127.0.0.1:${port}`, '--command-timeout=60s', '--dial-timeout=60s'];
  const { stderr } = await execa('etcdctl', [...flags, 'put', 'k', 'v'], { reject: false });
  t.match(stderr, /^Error: .*code = Unavailable/m);
  t.match(warnings, [/in the middle of a message, as the upstream .* failed/]);
});

await t.test('a reply with no headers fails its own call, and no other', async (t) => {
  const server = net.createServer((socket) => {
    const reply = (type, _flags, id) => {
      if (type !== Frame.headers) return;
      if (id === 1) socket.write(frame([Frame.data, Flag.endStream, id, [0]]));
      else socket.write(frame([Frame.headers, Flag.endStream | Flag.endHeaders, id, [0x88]]));
    };
    socket
      .on('error', ignore)
      .on('data', frameReader(true, reply))
      .write(frame([Frame.settings, 0, 0, []]));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void server.close());
  const client = http2.connect(`http://127.0.0.1:${await startProxy(t, server.address().port)}`);
  t.teardown(() => client.destroy());
  await t.rejects(exchange(client.request({ ':method': 'POST' })), /NGHTTP2_PROTOCOL_ERROR/);
  t.equal((await exchange(client.request({ ':method': 'POST' }))).headers[':status'], 200);
});

await t.test('calls that wait their turn outlive the connection that they waited for', async (t) => {
  let served = 0;
  const rotating = (stream, headers) => {
    if (++served % 5 === 0) stream.session.goaway();
    stream.session.ping(() => echo(stream, headers));
  };
  const { open } = await through(t, rotating, { settings: { maxConcurrentStreams: 1 } });
  const texts = Array.from({ length: 23 }, (_, index) => `call ${index}`);
  const replies = await Promise.all(texts.map((text) => exchange(open(), text)));
  t.same(
    replies.map(({ body }) => `${body}`),
    texts,
  );
});

await t.test('calls with much metadata wait for an upstream that is behind', async (t) => {
  const answer = (stream) => stream.respond({ 'grpc-status': '0' }, { endStream: true });
  let arrived = 0;
  const { open, cable } = await withCable(t, answer, { tap: () => void arrived++ });
  await exchange(open());
  cable.freeze();
  const token = 'X'.repeat(40_000);
  const replies = Array.from({ length: 1200 }, () => exchange(open({ token })));
  await until('the proxy has them all', () => arrived > replies.length);
  cable.thaw();
  t.same(new Set((await Promise.all(replies)).map(({ status }) => status)), new Set(['0']));
});

await t.test("a client's keepalive notices a frozen upstream", async (t) => {
  const { open, cable, client, upstream } = await withCable(t, echo);
  await once(client, 'connect');
  await t.resolves(ping(client), 'with no call open, the proxy answers');
  const stream = open();
  stream.write(framed(Buffer.from('a')));
  await once(stream, 'data');
  let relayed = 0;
  for (const session of upstream.sessions) session.on('ping', () => relayed++);
  await ping(client);
  t.equal(relayed, 0, 'as it does a ping that follows data');

  /** Settings are answered by the proxy, and in order, so an answer to the ping would have come first. */
  const unanswered = async () => {
    let answered = false;
    const answer = ping(client).then(() => {
      answered = true;
    });
    for (const _ of [1, 2]) await promisify(client.settings).call(client, {});
    t.notOk(answered);
    return { answer };
  };
  cable.freeze();
  const first = await unanswered();
  cable.thaw();
  await first.answer;
  t.equal(relayed, 1);
  cable.freeze();
  const second = await unanswered();
  cable.cut();
  await t.resolves(second.answer, 'an upstream that is gone leaves no ping unanswered');
});

await t.test('an upstream that complains of pings is quoted, and gets no more', async (t) => {
  let pings = 0;
  const warnings = [];
  const { open, client, upstream } = await through(t, echo, { warn: (message) => warnings.push(message) });
  upstream.server.on('session', (session) =>
    session.on('ping', () => {
      pings++;
      session.goaway(http2.constants.NGHTTP2_ENHANCE_YOUR_CALM, 1, Buffer.from('too_many_pings\n'));
      setImmediate(() => session.destroy());
    }),
  );
  const first = open().resume();
  const trailers = once(first, 'trailers');
  await once(first, 'response');
  await ping(client);
  t.match(await trailers, [{ 'grpc-status': '14', 'grpc-message': /HTTP\/2 error 11 \(too_many_pings\?\)/ }]);
  t.match(warnings, [/too_many_pings/]);
  await once(open(), 'response');
  await ping(client);
  t.equal(pings, 1);
});
