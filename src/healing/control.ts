import {
  closeSync,
  constants,
  existsSync,
  openSync,
  readFileSync,
  watch,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../core/errors.ts';
import { discardFile, listFolder, removeFile } from '../host/files.ts';
import { type Holder, isDead, ownHolder } from './holder.ts';

// How commands reach live runs. Each run has a file in `runs/`, and stops when that is removed. Unlike a
// signal, this crosses namespaces, works on a full disk, and is safe inside somebody's test runner.

export interface Registration {
  isDismissed(): boolean;
  close(): void;
}

export interface LastFault {
  at: string;
  summary: string;
}

const LOOK_MS = 2000;

export function registerRun(folder: string, id: string, onDismissal: () => void): Registration {
  const file = join(folder, 'runs', `${id}.${ownHolder()}`);
  writeFileSync(file, '', { mode: 0o600 });
  const isDismissed = (): boolean => !existsSync(file);
  const look = (): unknown => isDismissed() && onDismissal();
  // For a folder that is moved away, and for a host that is out of inotify instances.
  const timer = setInterval(look, LOOK_MS).unref();
  const watcher = attempt(() => watch(file, { persistent: false }, look));
  return {
    isDismissed,
    close() {
      clearInterval(timer);
      watcher?.close();
      discardFile(file);
    },
  };
}

/** The runs that are, or may be, alive. */
export function liveRuns(folder: string): { id: string; holder: Holder }[] {
  return runFiles(folder).filter(({ holder }) => !isDead(holder));
}

export function dismissRuns(folder: string, which: (holder: Holder) => boolean): void {
  for (const { file, holder } of runFiles(folder)) if (which(holder)) discardFile(file);
}

export function isHalted(folder: string): boolean {
  return existsSync(join(folder, 'halted'));
}

export function setHalted(folder: string, halted: boolean): void {
  if (halted) writeFileSync(join(folder, 'halted'), '', { mode: 0o600, flush: true });
  else removeFile(join(folder, 'halted'));
}

export function recordLastFault(folder: string, summary: string): void {
  try {
    // Rewritten in place: ext4 flushes a file that was truncated, which takes longer than a short pause.
    const descriptor = openSync(join(folder, 'last-fault'), constants.O_WRONLY | constants.O_CREAT, 0o600);
    try {
      writeSync(descriptor, `${new Date().toISOString()} ${JSON.stringify(summary.slice(0, 200))}\n`);
    } finally {
      closeSync(descriptor);
    }
  } catch {
    // A full disk may be the fault itself.
  }
}

export function lastFault(folder: string): LastFault | undefined {
  const file = join(folder, 'last-fault');
  const [, at, summary] = (existsSync(file) && readFileSync(file, 'utf8').match(/^(\S+) (".*")\n/)) || [];
  return at && summary ? { at, summary: JSON.parse(summary) } : undefined;
}

function runFiles(folder: string): { file: string; id: string; holder: Holder }[] {
  return listFolder(join(folder, 'runs')).map((name) => {
    const [id = '', holder = ''] = name.split('.');
    return { file: join(folder, 'runs', name), id, holder };
  });
}
