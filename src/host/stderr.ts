// A write to standard error waits for as long as its reader does, as behind `| less` or Ctrl-S, and with it every
// timer, signal and undo. Its blocking mode is shared with other processes, and so is not ours to change.

import { spawn } from 'node:child_process';
import { constants, fstatSync, openSync, writeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { Writable } from 'node:stream';
import { isatty } from 'node:tty';
import { poll } from '../core/clock.ts';
import { attempt, codeOf } from '../core/errors.ts';
import { HELPER, requireTool } from './commands/tools.ts';

/** Past this many waiting bytes, lines are dropped. The trace still has them. */
const BACKLOG = 2 ** 22;
const RETRY_MS = 20;
/** Seconds without progress after which the last lines are given up. */
const PATIENCE = 1;

let outlet: { stream: Writable; finish(): () => boolean } | undefined;
let stalls: boolean | undefined;
let dropped = 0;

/** Whether standard error has a reader, who may stop or go away. */
export function canStall(): boolean {
  if (stalls !== undefined) return stalls;
  const stats = fstatSync(2);
  stalls = stats.isFIFO() || stats.isSocket() || isatty(2);
  return stalls;
}

/** Never waits and never throws. */
export function writeLog(text: string): void {
  try {
    if (!canStall()) return void writeSync(2, text);
    outlet ??= reopened() ?? relayed();
    if (outlet.stream.writableLength > BACKLOG) return void dropped++;
    const gap = dropped > 0 ? `gremlins: ${dropped} lines were dropped, as standard error was blocked\n` : '';
    dropped = 0;
    outlet.stream.write(gap + text);
  } catch {
    // There is nowhere left to report it.
  }
}

/** Waits until all has been written, for as long as that makes progress. */
export async function flushLog(): Promise<void> {
  if (!outlet) return;
  const { stream, finish } = outlet;
  const isDone = finish();
  for (let before = Infinity; stream.writableLength < before; ) {
    before = stream.writableLength;
    if (await poll(isDone, PATIENCE)) return;
  }
}

/** A pipe or a terminal can be opened again, with a mode of its own. */
function reopened(): typeof outlet {
  const { O_WRONLY, O_NONBLOCK, O_NOCTTY } = constants;
  const descriptor = attempt(() => openSync('/proc/self/fd/2', O_WRONLY | O_NONBLOCK | O_NOCTTY));
  if (descriptor === undefined) return undefined;
  const write = (bytes: Buffer, _encoding: unknown, done: () => void): void => {
    let rest = bytes;
    try {
      while (rest.length > 0) rest = rest.subarray(writeSync(descriptor, rest));
    } catch (error) {
      if (codeOf(error) === 'EAGAIN') return void setTimeout(write, RETRY_MS, rest, undefined, done).unref();
    }
    done();
  };
  const stream = new Writable({ write });
  return { stream, finish: () => () => stream.writableLength === 0 };
}

/** A socket, such as the journal's, cannot. There another process does the waiting. */
function relayed(): NonNullable<typeof outlet> {
  const relay = spawn(requireTool('cat'), {
    argv0: 'gremlins-log',
    cwd: '/',
    env: { [HELPER]: 'log' },
    stdio: ['pipe', 2, 'ignore'],
    detached: true,
  });
  const stream = (relay.stdin as Socket).on('error', () => {}).unref();
  const forget = (): void => {
    if (outlet?.stream === stream) outlet = undefined;
  };
  // One that was killed is replaced, unless by SIGPIPE, which says that the reader has gone.
  relay.on('error', () => {}).on('exit', (_status, signal) => signal && signal !== 'SIGPIPE' && forget());
  relay.unref();
  return {
    stream,
    finish() {
      forget();
      stream.end();
      return () => relay.exitCode !== null || relay.signalCode !== null;
    },
  };
}
