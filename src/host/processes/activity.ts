import { closeSync, openSync, readdirSync, readSync } from 'node:fs';
import { readProcFile, unlessGone } from '../proc.ts';

interface Thread {
  stat: number;
  /** Its time on a processor, and how often it has had one. */
  schedstat: number | undefined;
}

const buffer = Buffer.allocUnsafe(1024);

/** The processes and all their descendants, parents first. */
export function treeOf(pids: readonly number[]): { pid: number; threads: string[] }[] {
  return pids.flatMap((pid) => {
    const threads = unlessGone(() => readdirSync(`/proc/${pid}/task`)) ?? [];
    const children = threads.flatMap(
      (thread) => readProcFile(pid, `task/${thread}/children`).match(/\d+/g) ?? [],
    );
    return [{ pid, threads }, ...treeOf(children.map(Number))];
  });
}

/**
 * Tells when some processes have nothing left to do. Loopback wakes the receiver before a write returns, so a
 * moment at which every thread sleeps is one at which all that was sent has been dealt with.
 */
export class Activity {
  readonly #threads = new Map<string, Thread>();
  readonly #loadavg = openSync('/proc/loadavg', 'r');
  #listedFor = '';
  #lastBusy: Thread | undefined;

  isQuiet(pids: readonly number[]): boolean {
    if (this.#lastBusy && isBusy(this.#lastBusy)) return false;
    // The states are read one by one, and mean nothing if a thread has run meanwhile and woken an earlier one.
    const before = this.#runTimes();
    if (this.#relist(pids)) return false;
    this.#lastBusy = [...this.#threads.values()].find(isBusy);
    return !this.#lastBusy && this.#runTimes() === before;
  }

  close(): void {
    this.#keep(new Set());
    closeSync(this.#loadavg);
  }

  #runTimes(): string {
    let times = '';
    for (const { schedstat } of this.#threads.values())
      times += schedstat === undefined ? '' : read(schedstat);
    return times;
  }

  /** Whether the threads have changed. They can only have if the kernel has given out a pid. */
  #relist(pids: readonly number[]): boolean {
    const state = `${pids} ${read(this.#loadavg).split(' ').at(-1)}`;
    if (state === this.#listedFor) return false;
    this.#listedFor = state;
    return this.#keep(
      new Set(
        treeOf(pids).flatMap(({ pid, threads }) => threads.map((thread) => `/proc/${pid}/task/${thread}`)),
      ),
    );
  }

  #keep(folders: Set<string>): boolean {
    let changed = false;
    for (const [folder, { stat, schedstat }] of this.#threads) {
      if (folders.delete(folder)) continue;
      this.#threads.delete(folder);
      closeSync(stat);
      if (schedstat !== undefined) closeSync(schedstat);
      this.#lastBusy = undefined;
      changed = true;
    }
    for (const folder of folders) {
      const [stat, schedstat] = ['stat', 'schedstat'].map((name) =>
        unlessGone(() => openSync(`${folder}/${name}`, 'r')),
      );
      if (stat !== undefined) this.#threads.set(folder, { stat, schedstat });
      changed = true;
    }
    return changed;
  }
}

/** Running, waiting for a processor, or waiting for a disk. */
function isBusy({ stat }: Thread): boolean {
  const text = read(stat);
  const state = text[text.lastIndexOf(')') + 2];
  return state === 'R' || state === 'D';
}

/** Reading an open file again takes a third of the time that opening it does. Nothing for one that is gone. */
function read(descriptor: number): string {
  return (
    unlessGone(() => buffer.toString('latin1', 0, readSync(descriptor, buffer, 0, buffer.length, 0))) ?? ''
  );
}

/** The bytes that each of these IPv4 TCP sockets has been given, and has had no acknowledgement of. */
export function unacknowledgedBytes(sockets: readonly { port: number; peerPort: number }[]): number[] {
  const hex = (port: number): string => port.toString(16).toUpperCase().padStart(4, '0');
  const rows = sockets.map(
    ({ port, peerPort }) => new RegExp(`:${hex(port)} \\w{8}:${hex(peerPort)} \\w\\w (\\w{8}):`),
  );
  const descriptor = openSync('/proc/net/tcp', 'r');
  try {
    // The kernel walks its whole hash table, which takes milliseconds, unless the reader stops asking.
    let table = '';
    for (let size = 1; size > 0 && !rows.every((row) => row.test(table)); ) {
      const piece = Buffer.allocUnsafe(150 + (table.length >> 3));
      size = readSync(descriptor, piece);
      table += piece.toString('latin1', 0, size);
    }
    return rows.map((row) => Number.parseInt(row.exec(table)?.[1] ?? '0', 16));
  } finally {
    closeSync(descriptor);
  }
}
