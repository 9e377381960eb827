// Flow control and memory, seen by a client that writes its own frames and by a stalled one.
import { once } from 'node:events';
import net from 'node:net';
import { PassThrough } from 'node:stream';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import t from 'tap';
import { Flag, Frame, frameReader } from '../../../src/proxy/http2/frames.ts';
import { disrupt } from '../../helpers/grpc.ts';
import { enterLab } from '../../helpers/lab.ts';
import { until } from '../../helpers/wait.ts';
import { echo, frame, framed, GREETING, ignore, PATH, REQUEST, through } from './peers.ts';

enterLab();
setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function number(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Keeps the accounts of RFC 9113, and notes in `overdrawn` each frame that the proxy had no credit for. */
function strictClient(t, port) {
  const socket = net.connect({ port, host: '127.0.0.1', noDelay: true }).on('error', ignore);
  t.teardown(() => void socket.destroy());
  const [calls, overdrawn, unacknowledged] = [new Map(), [], [65_535]];
  const connection = { credit: 65_535 };
  let initial = 65_535;
  let onPong;
  const onFrame = (type, flags, id, input, start, end) => {
    const call = calls.get(id);
    if (type === Frame.settings && flags & Flag.ack) initial = unacknowledged.shift();
    else if (type === Frame.ping) onPong();
    else if (type === Frame.reset) call.reset = input.readUInt32BE(start);
    else if (type === Frame.headers) call.ended = (flags & Flag.endStream) > 0;
    else if (type === Frame.data && end > start) {
      call.received.push(input.subarray(start, end));
      call.credit -= end - start;
      connection.credit -= end - start;
      if (initial + call.credit < 0 || connection.credit < 0) overdrawn.push(id);
    }
  };
  socket.on('data', frameReader(false, onFrame)).write(GREETING);
  const send = (...parts) => socket.write(frame(parts));
  return {
    calls,
    overdrawn,
    send,
    open(id, cut) {
      calls.set(id, { credit: 0, sent: [], received: [] });
      send(Frame.headers, Flag.padded | Flag.priority, id, [
        2,
        0,
        0,
        0,
        0,
        9,
        ...REQUEST.slice(0, cut),
        0,
        0,
      ]);
      send(Frame.continuation, Flag.endHeaders, id, REQUEST.slice(cut));
    },
    data(id, bytes, padding) {
      calls.get(id).sent.push(bytes);
      send(Frame.data, Flag.padded, id, Buffer.concat([Buffer.of(padding), bytes, Buffer.alloc(padding)]));
    },
    credit(id, bytes) {
      (calls.get(id) ?? connection).credit += bytes;
      send(Frame.window, 0, id, number(bytes));
    },
    window(bytes) {
      unacknowledged.push(bytes);
      send(Frame.settings, 0, 0, [0, 4, ...number(bytes)]);
    },
    roundTrip: () =>
      new Promise((resolve) => {
        onPong = resolve;
        send(Frame.ping, 0, 0, Buffer.alloc(8));
      }),
  };
}

await t.test(
  'under padding, resets and windows that shrink, data is whole and never overdrawn',
  async (t) => {
    const { port } = await through(t, echo);
    const ids = [1, 3, 5];
    const size = fc.oneof(fc.nat(20), fc.nat(7000));
    const step = fc.oneof(
      { weight: 4, arbitrary: fc.tuple(fc.constant('data'), fc.constantFrom(...ids), size, fc.nat(255)) },
      fc.tuple(fc.constant('credit'), fc.constantFrom(0, ...ids), fc.integer({ min: 1, max: 9000 })),
      fc.tuple(fc.constant('window'), fc.constantFrom(0, 1, 500, 20_000, 2 ** 20)),
      fc.tuple(fc.constant('roundTrip')),
    );
    // Each plan sends less than the proxy's window, so the client need not wait for credit.
    const plans = fc.tuple(fc.array(step, { minLength: 30, maxLength: 35 }), fc.nat(6), fc.nat(40));
    for (const [steps, cut, resetAt] of fc.sample(plans, { seed: 3, numRuns: 60 })) {
      const client = strictClient(t, port);
      await client.roundTrip();
      for (const id of ids) client.open(id, cut);
      for (const [index, [name, ...values]] of steps.entries()) {
        if (index === resetAt) client.send(Frame.reset, 0, 5, number(8));
        if (name === 'data') client.data(values[0], Buffer.alloc(values[1], index), values[2]);
        else await client[name](...values);
      }
      client.window(2 ** 20);
      client.credit(0, 2 ** 20);
      for (const id of ids) client.send(Frame.data, Flag.endStream, id, []);
      const whole = [...client.calls.values()].slice(0, resetAt < steps.length ? 2 : 3);
      await until('the calls have ended', () => whole.every(({ ended }) => ended));
      t.same(
        [
          client.overdrawn,
          whole.every(({ sent, received }) => Buffer.concat(sent).equals(Buffer.concat(received))),
        ],
        [[], true],
      );
    }
  },
);

await t.test(
  'headers that neither open nor end a call are refused, as nothing would bound them',
  async (t) => {
    const { port } = await through(t, echo);
    await disrupt(port, [{ endpoint: PATH, delay: '1h' }]);
    const client = strictClient(t, port);
    client.calls.set(1, {});
    const request = [0x83, 0x86, 0x04, PATH.length, ...Buffer.from(PATH)];
    for (const _ of [1, 2]) client.send(Frame.headers, Flag.endHeaders, 1, request);
    await client.roundTrip();
    t.equal(client.calls.get(1).reset, 1);
  },
);

const tap = () => ({ request: new PassThrough(), response: () => new PassThrough() });
for (const [held, options, alteration] of [
  ['by its client', {}],
  ['by a delay', {}, { endpoint: PATH, delay: '1h', afterMessages: 1 }],
  ['in a tap', { tap }],
]) {
  await t.test(`a call held ${held} keeps none of its neighbour's traffic in memory`, async (t) => {
    const streams = [];
    const { open, port } = await through(t, (stream) => streams.push(stream) && stream.respond(), options);
    const end = alteration && (await disrupt(port, [alteration]));
    const [stalled, busy] = [open(), open({ ':path': '/a.B/busy' }).resume()];
    await Promise.all([stalled, busy].map((stream) => once(stream, 'response')));
    streams[0].write(framed(Buffer.alloc(140_000)));
    // A delay begins only once its first message has passed.
    if (end) stalled.resume();
    const [small, large] = [framed(Buffer.alloc(5)), framed(Buffer.alloc(48_000))];
    for (let round = 0; round < 1000; round++) {
      streams[0].write(small);
      await new Promise((resolve) => streams[1].write(large, resolve));
    }
    streams[1].end();
    await once(busy, 'end');
    const isFreed = () => {
      collectGarbage();
      return process.memoryUsage().arrayBuffers < 20 * 2 ** 20;
    };
    t.ok(await until('the 48 MB that passed are freed', isFreed, 20));
    await end?.();
  });
}
