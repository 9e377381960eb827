// The program that delays frames where the kernel has no netem. socat starts it with a TAP device as its
// standard input and output. One thread blocks on reading and the other on the clock, which is exact to a
// fraction of a millisecond, as Node's timers are not.
import { readSync, writeFileSync, writeSync } from 'node:fs';
import { setPriority } from 'node:os';
import {
  isMainThread,
  MessageChannel,
  type MessagePort,
  parentPort,
  receiveMessageOnPort,
  Worker,
  workerData,
} from 'node:worker_threads';
import { randomStream } from '../../../core/random.ts';

/** In seconds. The relay ends by itself after `lifetime`. */
export interface RelayOrder {
  delay: number;
  jitter: number;
  seed: number;
  lifetime: number;
}

interface Queue {
  port: MessagePort;
  /** How many bytes wait in the port. */
  waiting: Int32Array;
}

const LARGEST_FRAME = 2 ** 17;
/** A second of traffic at 4 Gbit/s. Past it frames are lost, as in any full queue. */
const MOST_WAITING = 2 ** 29;
const order: RelayOrder = JSON.parse(process.env.RELAY_ORDER as string);

if (isMainThread) start();
else send(workerData);

function start(): void {
  try {
    setPriority(-15);
    // Where the scheduler groups processes by session, only the group's priority counts.
    writeFileSync('/proc/self/autogroup', '-15');
  } catch {
    // Without the privilege, a busy host lengthens the delay.
  }
  const { port1, port2 } = new MessageChannel();
  const waiting = new Int32Array(new SharedArrayBuffer(4));
  new Worker(__filename, { workerData: { port: port2, waiting }, transferList: [port2] }).once(
    'message',
    () => receive({ port: port1, waiting }),
  );
}

function receive({ port, waiting }: Queue): void {
  const random = randomStream(order.seed, 'jitter');
  const buffer = new Uint8Array(LARGEST_FRAME);
  writeSync(2, 'ready\n');
  for (;;) {
    const size = readSync(0, buffer);
    if (Atomics.load(waiting, 0) > MOST_WAITING) continue;
    port.postMessage([now() + order.delay + order.jitter * (2 * random.float() - 1), buffer.slice(0, size)]);
    if (Atomics.add(waiting, 0, size) === 0) Atomics.notify(waiting, 0);
  }
}

function send({ port, waiting }: Queue): void {
  const end = now() + order.lifetime;
  const idle = new Int32Array(new SharedArrayBuffer(4));
  parentPort?.postMessage('started');
  while (now() < end) {
    Atomics.wait(waiting, 0, 0, (end - now()) * 1000);
    if (Atomics.load(waiting, 0) === 0) continue;
    const [due, frame] = (receiveMessageOnPort(port) as { message: [number, Uint8Array] }).message;
    if (due > now()) Atomics.wait(idle, 0, 0, (Math.min(due, end) - now()) * 1000);
    writeSync(1, frame);
    Atomics.sub(waiting, 0, frame.length);
  }
  // The other thread is blocked in a read, which only a signal ends.
  process.kill(process.pid, 'SIGKILL');
}

function now(): number {
  return Number(process.hrtime.bigint()) / 1e9;
}
