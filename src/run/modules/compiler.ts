import { join } from 'node:path';
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from 'node:worker_threads';
import type { TransformOptions } from 'jiti';
import { PACKAGE_ROOT } from '../../package.ts';

// The compiler would stay in a daemon's memory for good, and be a sixth of it. A thread's is given back when it ends.

/** Always signals, or the main thread would wait without end. */
const THREAD = `
const { port, done, from } = require('node:worker_threads').workerData;
let jiti;
port.on('message', (options) => {
  try {
    jiti ??= require('node:module').createRequire(from)('jiti').createJiti(from, { fsCache: false, interopDefault: false });
    port.postMessage({ code: jiti.transform(options) });
  } catch (error) {
    port.postMessage({ error: String(error?.message ?? error) });
  }
  Atomics.store(done, 0, 1);
  Atomics.notify(done, 0);
});`;
const IDLE_MS = 1000;
const PATIENCE_MS = 120_000;

let thread: { worker: Worker; port: MessagePort; done: Int32Array; idle: NodeJS.Timeout } | undefined;

/** Blocks until it has the JavaScript, as `require` cannot wait. */
export function compile(options: TransformOptions): string {
  thread ??= startThread();
  const { port, done, idle } = thread;
  Atomics.store(done, 0, 0);
  port.postMessage(options);
  Atomics.wait(done, 0, 0, PATIENCE_MS);
  idle.refresh();
  const answer = receiveMessageOnPort(port)?.message ?? { error: 'the compiler did not answer' };
  if (answer.error !== undefined) throw new Error(answer.error);
  return answer.code;
}

function startThread(): NonNullable<typeof thread> {
  const { port1: port, port2: theirs } = new MessageChannel();
  const done = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { port: theirs, done, from: join(PACKAGE_ROOT, 'package.json') };
  const worker = new Worker(THREAD, { eval: true, execArgv: [], workerData, transferList: [theirs] });
  worker.unref();
  const idle = setTimeout(() => {
    thread = undefined;
    void worker.terminate();
  }, IDLE_MS).unref();
  return { worker, port, done, idle };
}
