import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from 'node:fs';
import { attempt, codeOf } from '../core/errors.ts';

/** A process within one boot. The start time tells it from a later one with the same pid. */
export interface Identity {
  pid: number;
  /** In ticks since boot. */
  start: number;
}

export interface Process extends Identity {
  /** The kernel's name for it, cut at 15 characters. */
  comm: string;
  state: string;
  parent: number;
  session: number;
  flags: number;
  threads: number;
}

/** Fixed by the kernel's interface on every architecture that Node runs on. */
export const TICKS_PER_SECOND = 100;
export const EXITING = 0x4;
const KERNEL_THREAD = 0x200000;
const buffer = Buffer.allocUnsafe(65_536);

/** Every living process that this pid namespace can see. */
export function listProcesses(): Process[] {
  return readdirSync('/proc')
    .map((name) => (name.charCodeAt(0) <= 57 ? readProcess(Number(name)) : undefined))
    .filter((found): found is Process => found !== undefined && (found.flags & KERNEL_THREAD) === 0);
}

/** Undefined for a process that is gone or a zombie. */
export function readProcess(pid: number): Process | undefined {
  const found = parseStat(readProcFile(pid, 'stat'));
  // A zombie leader whose threads are still exiting holds its files and ports yet.
  return found && 'ZX'.includes(found.state) && found.threads <= 1 ? undefined : found;
}

export function parseStat(text: string): Process | undefined {
  const close = text.lastIndexOf(')');
  if (close < 0) return undefined;
  const fields = text.slice(close + 2).split(' ', 20);
  return {
    pid: Number.parseInt(text, 10),
    comm: text.slice(text.indexOf('(') + 1, close),
    state: fields[0] as string,
    parent: Number(fields[1]),
    session: Number(fields[3]),
    flags: Number(fields[6]),
    threads: Number(fields[17]),
    start: Number(fields[19]),
  };
}

export function current({ pid, start }: Identity): Process | undefined {
  const found = readProcess(pid);
  return found?.start === start ? found : undefined;
}

export function isAlive(identity: Identity): boolean {
  return current(identity) !== undefined;
}

export function isAmong({ pid, start }: Identity, others: readonly Identity[]): boolean {
  return others.some((other) => other.pid === pid && other.start === start);
}

export function identityOf({ pid, start }: Identity): Identity {
  return { pid, start };
}

/** Signals exactly that process, never an heir to its pid. False when it is gone. */
export function sendSignal(identity: Identity, signal: NodeJS.Signals | number): boolean {
  try {
    return isAlive(identity) && process.kill(identity.pid, signal);
  } catch (error) {
    if (codeOf(error) === 'ESRCH') return false;
    if (codeOf(error) !== 'EPERM') throw error;
    throw new Error(
      `not permitted to signal pid ${identity.pid}. Run gremlins as root, or as that process's user`,
    );
  }
}

/** From the parent upward. */
export function ancestorsOf(pid: number): number[] {
  const parent = readProcess(pid)?.parent;
  return parent ? [parent, ...ancestorsOf(parent)] : [];
}

export function commandLineOf(pid: number): string[] {
  return splitAtNul(readProcFile(pid, 'cmdline'));
}

/** As `NAME=value`. Programs that overwrite their command line leave rubbish here, which is dropped. */
export function environmentOf(pid: number): string[] {
  return splitAtNul(readProcFile(pid, 'environ')).filter((entry) => /^[^\s=-][^\s=]*=/.test(entry));
}

export function statusOf(pid: number): Record<string, string> {
  const lines = readProcFile(pid, 'status').matchAll(/^(\w+):[ \t]*(.*?)[ \t]*$/gm);
  return Object.fromEntries([...lines].map(([, key, value]) => [key, value]));
}

/** The real user id, which a set-user-id program does not change. */
export function userOf(pid: number): number {
  return Number.parseInt(statusOf(pid).Uid ?? '', 10);
}

/** A link under `/proc/PID`, or undefined when it is gone or not ours to read. */
export function linkOf(pid: number, name: string): string | undefined {
  return unlessGone(() => readlinkSync(`/proc/${pid}/${name}`));
}

export function ticksSinceBoot(): number {
  return Math.round(Number.parseFloat(readFileSync('/proc/uptime', 'utf8')) * TICKS_PER_SECOND);
}

/** A file under `/proc/PID`, or nothing when it is gone or not ours to read. */
export function readProcFile(pid: number, name: string): string {
  // One shared buffer: `readFileSync` allocates 8 kB or more for each of these, thousands of times a search.
  const read = (): string => {
    const descriptor = openSync(`/proc/${pid}/${name}`, 'r');
    try {
      const parts: Buffer[] = [];
      for (let size = readSync(descriptor, buffer); size > 0; size = readSync(descriptor, buffer)) {
        parts.push(Buffer.from(buffer.subarray(0, size)));
      }
      return Buffer.concat(parts).toString();
    } finally {
      closeSync(descriptor);
    }
  };
  return unlessGone(read) ?? '';
}

export function unlessGone<Value>(read: () => Value): Value | undefined {
  return attempt(read, ['ENOENT', 'ESRCH', 'EACCES', 'EPERM', 'EINVAL']);
}

function splitAtNul(text: string): string[] {
  return text === '' ? [] : text.replace(/\0$/, '').split('\0');
}
