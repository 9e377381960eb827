// The relay, between peers that use nghttp2 through node:http2.
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import http2 from 'node:http2';
import net from 'node:net';
import { PassThrough, Transform } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import t from 'tap';
import { encodeJson } from '../../../src/input/grpc/wire.ts';
import { disrupt, TOKEN } from '../../helpers/grpc.ts';
import { enterLab } from '../../helpers/lab.ts';
import { until } from '../../helpers/wait.ts';
import { echo, exchange, frame, framed, GREETING, ignore, PATH, REQUEST, serve, through } from './peers.ts';

enterLab();
const { NGHTTP2_CANCEL, NGHTTP2_ENHANCE_YOUR_CALM } = http2.constants;

/** Writes until the stream has taken nothing for a while. Resolves to the bytes written. */
async function fill(stream, limit = 64 * 2 ** 20) {
  const block = framed(Buffer.alloc(65_531));
  for (let bytes = block.length; ; bytes += block.length) {
    const taken = new Promise((resolve) => stream.write(block, () => resolve(true)));
    if (bytes >= limit || !(await Promise.race([taken, setTimeout(200, false)]))) return bytes;
  }
}

await t.test('metadata, deadlines, compressed messages and trailers pass byte for byte', async (t) => {
  let got;
  const { open } = await through(t, (stream, headers, _flags, raw) => {
    got = { raw, sensitive: headers[http2.sensitiveHeaders] };
    stream.respond({ 'grpc-encoding': 'gzip' }, { waitForTrailers: true });
    stream.on('wantTrailers', () =>
      stream.sendTrailers({ 'grpc-status': '9', 'grpc-status-details-bin': 'AAEC', big: 'b'.repeat(40_000) }),
    );
    stream.pipe(stream);
  });
  // The padding makes nghttp2 choose Huffman coding, also for the bytes with the longest codes.
  const everyByte = `a${Buffer.from(Array.from({ length: 223 }, (_, at) => at + (at < 95 ? 32 : 33))).toString('latin1')}\t${'a'.repeat(2000)}`;
  const sent = {
    'grpc-timeout': '1500m',
    'grpc-encoding': 'gzip',
    twice: ['1', '2'],
    'every-byte': everyByte,
    secret: 's',
    big: 'B'.repeat(40_000),
  };
  const body = framed(gzipSync('hello'), 1);
  for (const _ of [1, 2]) {
    const reply = await exchange(open({ ...sent, [http2.sensitiveHeaders]: ['secret'] }), body);
    t.same(
      got.raw.slice(8),
      Object.entries(sent).flatMap(([name, values]) => [values].flat().flatMap((value) => [name, value])),
    );
    t.same(got.sensitive, ['secret']);
    t.same(reply.body, body);
    t.has(reply, {
      headers: { 'grpc-encoding': 'gzip' },
      trailers: { 'grpc-status': '9', 'grpc-status-details-bin': 'AAEC', big: 'b'.repeat(40_000) },
    });
  }
});

await t.test('any headers and bodies arrive whole, under any table and window sizes', async (t) => {
  const settings = fc.record({
    headerTableSize: fc.constantFrom(0, 100, 4096, 65_536),
    initialWindowSize: fc.constantFrom(700, 65_535, 2 ** 22),
  });
  const calls = fc.array(
    fc.tuple(fc.stringMatching(/^[!-~]{1,300}$/), fc.constantFrom(0, 1, 16_384, 16_385, 300_000)),
    { minLength: 5, maxLength: 20 },
  );
  for (const [server, clientSettings, planned] of fc.sample(fc.tuple(settings, settings, calls), {
    seed: 4,
    numRuns: 8,
  })) {
    const { open } = await through(t, echo, { settings: server, clientSettings });
    const intact = async ([text, size]) => {
      const body = Buffer.alloc(size, text);
      const reply = await exchange(open({ 'x-echo': text }), body);
      return reply.headers['x-echo'] === text && reply.body.equals(body) && reply.status === '0';
    };
    t.ok((await Promise.all([...planned, ...planned].map(intact))).every(Boolean));
  }
});

await t.test("a late reply arrives whole after the client's half-close", async (t) => {
  const { open } = await through(t, async (stream) => {
    await once(stream.resume(), 'end');
    await setTimeout(50);
    stream.respond();
    stream.end(Buffer.alloc(3_000_000, 'z'));
  });
  t.ok((await exchange(open(), 'ask')).body.equals(Buffer.alloc(3_000_000, 'z')));
});

await t.test('cancellation passes both ways with its code, also when the client vanishes', async (t) => {
  const streams = [];
  const { open, client, upstream } = await through(t, (stream) => streams.push(stream));
  const [cancelled, refused] = [open(), open(), open()];
  await until('all have arrived', () => streams.length === 3);
  cancelled.close(NGHTTP2_CANCEL);
  streams[1].close(NGHTTP2_ENHANCE_YOUR_CALM);
  await until('both are reset', () => streams[0].closed && refused.closed);
  t.same(
    [streams[0].rstCode, refused.rstCode, streams[2].closed],
    [NGHTTP2_CANCEL, NGHTTP2_ENHANCE_YOUR_CALM, false],
  );
  client.destroy();
  t.ok(await until('the upstream is let go', () => streams[2].closed && upstream.sessions.size === 0));
});

await t.test('a slow reader slows the writer, and holds up no other call', async (t) => {
  const streams = [];
  const { open, port } = await through(t, (stream, headers) =>
    headers['x-echo'] ? echo(stream, headers) : streams.push(stream),
  );
  const upload = open();
  await until('the call has arrived', () => streams.length > 0);
  const written = await fill(upload);
  t.ok(written < 2 ** 20, `the client could write ${written} bytes`);
  streams[0].respond();
  t.ok((await fill(streams[0])) < 2 ** 20, 'and the server as little');
  t.equal((await exchange(open({ 'x-echo': '1' }), 'hi')).body.toString(), 'hi');
  upload.end();
  t.equal((await buffer(streams[0].end())).length, written, 'all arrives once it is read');

  const end = await disrupt(port, [{ endpoint: PATH, delay: '1h' }]);
  t.ok((await fill(open())) < 2 ** 20, 'a delayed call holds its client back too');
  await end();
});

await t.test("calls past the upstream's limit wait their turn", async (t) => {
  const { open, upstream } = await through(t, echo, { settings: { maxConcurrentStreams: 2 } });
  const streams = Array.from({ length: 30 }, () => open());
  streams.pop().close(NGHTTP2_CANCEL);
  const replies = await Promise.all(streams.map((stream, index) => exchange(stream, `${index}`)));
  t.same(
    replies.map(({ body }) => Number(body)),
    [...streams.keys()],
  );
  t.equal(upstream.sessions.size, 1);
});

await t.test("the client's connection survives an upstream restart", async (t) => {
  const warnings = [];
  const { open, upstream } = await through(t, echo, { warn: (message) => warnings.push(message) });
  const inFlight = open();
  await once(inFlight.resume(), 'response');
  const ended = Promise.race([
    once(inFlight, 'trailers'),
    new Promise((resolve) => inFlight.on('close', resolve)),
  ]);
  upstream.stop();
  t.match(await ended, [{ 'grpc-status': '14' }], 'a call in flight gets UNAVAILABLE');
  for (const _ of [1, 2])
    t.match((await exchange(open(), 'a')).headers, {
      'grpc-status': '14',
      'grpc-message': /upstream .*ECONNREFUSED/,
    });
  t.match(warnings, [/ECONNREFUSED/]);
  t.equal(warnings.length, 1);
  const restarted = await serve(t, echo, { port: upstream.port });
  t.equal((await exchange(open(), 'a')).status, '0');

  const draining = open();
  await once(draining, 'response');
  for (const session of restarted.sessions) session.close();
  await until('a new connection is used', async () => {
    await exchange(open(), 'b').catch(ignore);
    return restarted.sessions.size === 2;
  });
  t.equal((await exchange(draining, 'a')).status, '0', 'a graceful stop lets a call finish');
  t.ok(await until('the old connection is closed', () => restarted.sessions.size === 1));
});

await t.test('afterMessages counts messages however the frames cut them', async (t) => {
  const messages = [0, 3, 40_000, 1, 7].map((size) => framed(Buffer.alloc(size, 'm')));
  const whole = Buffer.concat(messages);
  const { open, port } = await through(t, async (stream, headers) => {
    const cuts = [0, ...JSON.parse(headers.cuts), whole.length];
    stream.respond();
    for (const [index, at] of cuts.entries())
      await new Promise((resolve) => stream.write(whole.subarray(at, cuts[index + 1] ?? at), resolve));
  });
  const cut = fc.oneof(
    fc.integer({ min: 1, max: 20 }),
    fc.integer({ min: whole.length - 25, max: whole.length - 1 }),
  );
  for (const [afterMessages, cuts] of fc.sample(
    fc.tuple(fc.integer({ min: 1, max: 5 }), fc.uniqueArray(cut)),
    { seed: 1, numRuns: 20 },
  )) {
    const end = await disrupt(port, [{ endpoint: PATH, error: 'ABORTED', afterMessages }]);
    const { body, status } = await exchange(open({ cuts: JSON.stringify(cuts.sort((a, b) => a - b)) }));
    t.ok(status === '10' && body.equals(Buffer.concat(messages.slice(0, afterMessages))));
    await end();
  }
});

await t.test('requests that were counted reach the upstream, also on a new connection', async (t) => {
  const calls = [];
  const { open, port } = await through(t, (stream) => {
    const chunks = [];
    stream.on('data', (chunk) => chunks.push(chunk)).on('close', () => calls.push(Buffer.concat(chunks)));
  });
  await disrupt(port, [{ endpoint: PATH, error: 'ABORTED', afterMessages: 2, counting: 'requests' }]);
  const messages = ['a', 'b', 'c'].map((text) => framed(Buffer.from(text)));
  t.equal((await exchange(open(), Buffer.concat(messages))).status, '10');
  await until('the upstream has had the call', () => calls.length > 0);
  t.same(calls, [Buffer.concat(messages.slice(0, 2))]);
});

await t.test('with no .proto, requests are counted on demand and only {} can be an override', async (t) => {
  const { open, port } = await through(t, (stream) => stream.resume());
  await t.rejects(disrupt(port, [{ endpoint: PATH, override: { a: 1 } }]), /needs the reply's type/);
  await disrupt(port, [{ endpoint: PATH, override: '{}', afterMessages: 2, counting: 'requests' }]);
  const { body, status } = await exchange(
    open(),
    Buffer.concat([framed(Buffer.from('a')), framed(Buffer.from('b'))]),
  );
  t.same([body, status], [framed(Buffer.alloc(0)), '0']);
});

await t.test('a tap changes both directions, keeps flow control and trailers, and can cancel', async (t) => {
  const shout = () =>
    new Transform({
      transform: (chunk, _encoding, done) => setTimeout(5).then(() => done(null, `${chunk}`.toUpperCase())),
    });
  const taps = [];
  const tap = ({ headers }) => {
    taps.push({ request: new PassThrough(), response: headers.shout ? shout : () => new PassThrough() });
    return taps.at(-1);
  };
  const { open } = await through(t, echo, { tap });
  const reply = await exchange(open({ shout: '1' }), 'quiet');
  t.same([`${reply.body}`, reply.status], ['QUIET', '0']);
  const stalled = open();
  await once(stalled, 'response');
  t.ok((await fill(stalled)) < 4 * 2 ** 20);
  stalled.close(NGHTTP2_CANCEL);
  await until('the tap is destroyed', () => taps[1].request.destroyed);
  const doomed = open();
  await once(doomed, 'response');
  taps[2].request.destroy();
  await until('the call is cancelled', () => doomed.closed);
  t.equal(doomed.rstCode, NGHTTP2_CANCEL);
});

await t.test('1,000 toggles with stalled and resetting peers end, and leave no descriptor', async (t) => {
  const { open, port, upstream } = await through(t, echo);
  await exchange(open(), 'warm');
  const descriptors = () => readdirSync('/proc/self/fd').length;
  const before = descriptors();
  const control = http2.connect(`http://127.0.0.1:${port}`);
  const send = async (method, value) => {
    const headers = {
      ':method': 'POST',
      ':path': `/gremlins.v1.Disruptions/${method}`,
      authorization: `Bearer ${TOKEN}`,
    };
    return (await exchange(control.request(headers), framed(encodeJson(value)))).status;
  };
  const statuses = new Set();
  for (let round = 0; round < 50; round++) {
    const socket = net.connect(port, '127.0.0.1');
    const peer = http2.connect('http://peer', { createConnection: () => socket }).on('error', ignore);
    for (let toggle = 0; toggle < 20; toggle++) {
      const alteration = toggle % 2 ? { delay: 3600 } : { error: 'ABORTED', afterMessages: 1 };
      statuses.add(
        await send('Hold', { id: 'a', seed: 1, lease: 60, endpoints: [{ endpoint: PATH, ...alteration }] }),
      );
      peer
        .request({ ':method': 'POST', ':path': PATH })
        .on('error', ignore)
        .write(framed(Buffer.alloc(100_000)));
      statuses.add(await send('Release', { id: 'a' }));
    }
    net.Socket.prototype.resetAndDestroy.call(socket);
  }
  control.close();
  t.same([...statuses], ['0']);
  t.ok(await until('all is closed', () => upstream.sessions.size === 1 && descriptors() <= before));
});

await t.test('garbage ends its own connection and no other', async (t) => {
  const warnings = [];
  const { open, port } = await through(t, echo, { warn: (message) => warnings.push(message) });
  const send = (bytes) =>
    new Promise((resolve) =>
      net.connect(port, '127.0.0.1').on('error', ignore).on('close', resolve).resume().end(bytes),
    );
  await send('GET /health HTTP/1.1\r\n\r\n');
  await send(
    Buffer.concat([
      GREETING,
      frame([1, 0, 1, []]),
      ...Array(70).fill(frame([9, 0, 1, Buffer.alloc(16_000)])),
    ]),
  );
  t.match(warnings, [/something other than HTTP\/2/, /headers larger than 1 MiB/]);
  const frames = fc.array(
    fc.tuple(
      fc.nat(10),
      fc.constantFrom(0, 1, 4, 5, 12, 36, 255),
      fc.nat(5),
      fc.oneof(fc.constant(REQUEST), fc.uint8Array({ maxLength: 14 })),
    ),
    { maxLength: 8 },
  );
  for (const each of fc.sample(frames, { seed: 2, numRuns: 400 }))
    await send(Buffer.concat([GREETING, frame([1, 4, 1, REQUEST]), ...each.map(frame)]));
  t.notMatch(warnings.join(), 'could not relay');
  t.equal((await exchange(open(), 'still here')).status, '0');
});
