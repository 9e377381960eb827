import {
  closeSync,
  constants,
  type FSWatcher,
  fstatSync,
  openSync,
  readSync,
  statSync,
  watch,
} from 'node:fs';
import { basename, dirname } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { Context } from '../../core/context.ts';
import { attempt, codeOf, InputError, messageOf } from '../../core/errors.ts';
import { lineSplitter } from './lines.ts';

const CHUNK = 64 * 1024;
/** Bytes that are read again with each chunk. If they differ, the file was truncated and has grown back. */
const OVERLAP = 256;
/** Milliseconds between looks when inotify says nothing, as on a network file system or for a missing folder. */
const POLL = 250;
/** Seconds of silence after which a renamed file is closed. Its writer uses it until told to reopen. */
const LINGER = 60;
const MOST_FILES = 8;

interface OpenLog {
  descriptor: number;
  inode: string;
  offset: number;
  /** The bytes just before `offset`. */
  tail: Buffer;
  split: (bytes: Buffer) => string[];
  heardAt: number;
  watcher?: FSWatcher;
}

/** Throws unless the path is a readable file or does not exist. Returns whether it exists. */
export function checkLog(path: string): boolean {
  const log = openLog(path, 0);
  if (log) closeSync(log.descriptor);
  // Such a file would be waited for, and never come.
  else if (/[*?]|\/~\//.test(path))
    throw new InputError(
      `triggers.LogWatch: there is no file ${path}, and *, ? and ~ are not expanded. Give each log's whole path`,
    );
  return log !== undefined;
}

/** The lines that are added to a file from now on, through every rotation, a chunk at a time. */
export async function* followFile(ctx: Context, path: string): AsyncGenerator<string[]> {
  const { clock, signal } = ctx;
  const buffer = Buffer.allocUnsafe(OVERLAP + CHUNK);
  /** The oldest first. The last is the one that the path named most recently. */
  const logs: OpenLog[] = [];
  let wake = (): void => {};
  let folderWatcher: FSWatcher | undefined;
  let lastProblem = '';
  const ring = (): void => wake();
  const close = ({ descriptor, watcher }: OpenLog): void => {
    watcher?.close();
    closeSync(descriptor);
  };
  const adopt = (): OpenLog | undefined => {
    folderWatcher ??= tryWatch(dirname(path), (name) => name === basename(path) && ring());
    const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
    if (!stats || logs.some(({ inode }) => inode === `${stats.dev} ${stats.ino}`)) return undefined;
    const log = openLog(path, clock.now());
    if (!log) return undefined;
    log.watcher = tryWatch(`/proc/self/fd/${log.descriptor}`, ring);
    const previous = logs.at(-1);
    if (previous) previous.heardAt = clock.now();
    logs.push(log);
    return log;
  };

  const timer = setInterval(ring, POLL);
  signal.addEventListener('abort', ring);
  try {
    const first = checkLog(path) ? adopt() : undefined;
    if (first) skipToEnd(first);
    ctx.log.info(first ? `watching ${path}` : `watching for ${path}, which does not exist yet`);
    for (;;) {
      signal.throwIfAborted();
      let lines: string[] | undefined;
      try {
        adopt();
        lastProblem = '';
      } catch (error) {
        // Such as between a rotation's making the new file and its setting the owner.
        if (messageOf(error) !== lastProblem) ctx.log.warn(messageOf(error));
        lastProblem = messageOf(error);
      }
      for (const log of [...logs]) {
        lines = readMore(log, buffer);
        if (lines) {
          log.heardAt = clock.now();
          break;
        }
        const isOld = log !== logs.at(-1) && (logs.length > MOST_FILES || clock.now() - log.heardAt > LINGER);
        if (isOld) close(logs.splice(logs.indexOf(log), 1)[0] as OpenLog);
      }
      if (lines) {
        yield lines;
        // However fast the log grows, timers and signals get their turn.
        await setImmediate();
      } else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
  } finally {
    clearInterval(timer);
    signal.removeEventListener('abort', ring);
    folderWatcher?.close();
    logs.forEach(close);
  }
}

function openLog(path: string, heardAt: number): OpenLog | undefined {
  let descriptor: number;
  try {
    // Opening a named pipe would otherwise wait for its writer.
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw new InputError(`triggers.LogWatch: cannot read the log: ${messageOf(error)}`);
  }
  const stats = fstatSync(descriptor, { bigint: true });
  if (!stats.isFile()) {
    closeSync(descriptor);
    throw new InputError(`triggers.LogWatch: ${path} is not a regular file. Give the path of the log itself`);
  }
  const inode = `${stats.dev} ${stats.ino}`;
  return { descriptor, inode, offset: 0, tail: Buffer.alloc(0), split: lineSplitter(), heardAt };
}

function skipToEnd(log: OpenLog): void {
  log.offset = fstatSync(log.descriptor).size;
  log.tail = Buffer.alloc(Math.min(log.offset, OVERLAP));
  readSync(log.descriptor, log.tail, 0, log.tail.length, log.offset - log.tail.length);
  log.split = lineSplitter(log.offset > 0 && log.tail.at(-1) !== 0x0a);
}

/** Undefined at the end of the file. */
function readMore(log: OpenLog, buffer: Buffer): string[] | undefined {
  const { descriptor, offset, tail } = log;
  const bytes = buffer.subarray(0, readSync(descriptor, buffer, 0, buffer.length, offset - tail.length));
  if (!bytes.subarray(0, tail.length).equals(tail)) {
    Object.assign(log, { offset: 0, tail: Buffer.alloc(0), split: lineSplitter() });
    return [];
  }
  if (bytes.length === tail.length) return undefined;
  log.offset += bytes.length - tail.length;
  log.tail = Buffer.from(bytes.subarray(-OVERLAP));
  return log.split(bytes.subarray(tail.length));
}

/** Undefined when there is nothing to watch yet, or no inotify watch left. Polling covers both. */
function tryWatch(path: string, onChange: (name: string | null) => unknown): FSWatcher | undefined {
  return attempt(() => watch(path, (_event, name) => onChange(name)).on('error', () => {}));
}
