import { constants } from 'node:os';
import { formatDuration } from '../core/duration.ts';
import type { Run } from '../run/run.ts';

export const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** A terminal, sudo and npm may each pass on the same Ctrl-C. Within this many seconds they count as one. */
const ECHO = 1;

/** Takes the signals that ask a command to stop. Returns the function that gives them back. */
export function onSignals(listener: (signal: NodeJS.Signals) => void): () => void {
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => {
    for (const signal of SIGNALS) process.off(signal, listener);
  };
}

export function statusFor(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** Runs work that ends when its signal aborts. Resolves to the name of the signal that ended it, if one did. */
export async function untilSignalled(
  work: (signal: AbortSignal) => Promise<void>,
  heeds: () => boolean = () => true,
): Promise<NodeJS.Signals | undefined> {
  const stop = new AbortController();
  let received: NodeJS.Signals | undefined;
  const release = onSignals((signal) => {
    if (!heeds()) return;
    received ??= signal;
    stop.abort();
  });
  try {
    await work(stop.signal);
  } catch (error) {
    if (!received) throw error;
  } finally {
    release();
  }
  return received;
}

/** Has signals stop a run. `isNew` tells whether one that came now would be more than an echo of the first. */
export function takeSignals(
  run: Run,
  warn: (message: string) => void,
): { release(): void; isNew(): boolean } {
  let firstAt: number | undefined;
  const isNew = (): boolean => firstAt === undefined || run.clock.now() - firstAt >= ECHO;
  const giveBack = onSignals((signal) => {
    firstAt ??= run.clock.now();
    run.stop(signal);
    if (signal !== 'SIGINT' || !isNew()) return;
    const waited = formatDuration(run.clock.now() - firstAt);
    warn(`still undoing after ${waited}; the watchdog will finish it. See: gremlins status`);
    process.exit(130);
  });
  const onError = (error: unknown): void => run.fail(error);
  process.on('uncaughtException', onError);
  // Keeps the process alive while a user's function waits for nothing but its signal.
  const keepAlive = setInterval(() => {}, 2 ** 30);
  const release = (): void => {
    giveBack();
    process.off('uncaughtException', onError);
    clearInterval(keepAlive);
  };
  return { release, isNew };
}
