import { constants } from 'node:os';

export const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** A terminal, sudo and npm may each pass on the same Ctrl-C. Within this many seconds they count as one. */
export const ECHO = 1;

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
