import { systemClock } from '../core/clock.ts';
import { attempt, messageOf } from '../core/errors.ts';
import type { Effect } from '../core/faults/effect.ts';
import { type Entry, retireEntry, TakenOverError, updateProgress } from './entry.ts';

/** Seconds for which a holder that is applying or reverting may be silent before it counts as hung. */
export const PATIENCE = 2;

/** Reverts an entry that this process holds. On failure it stays listed, and is free for the next healer. */
export async function revertHeld<Result>(
  entry: Entry,
  effect: Effect,
  revert: () => Result | Promise<Result>,
  onRenewal?: () => void,
): Promise<Result> {
  const renew = (): void => {
    updateProgress(entry, { phase: 'reverting', dueAt: systemClock.now() + PATIENCE });
    onRenewal?.();
  };
  renew();
  const stop = whileBusy(renew);
  try {
    const result = await revert();
    retireEntry(entry, effect.survivesReboot);
    return result;
  } catch (error) {
    if (!(error instanceof TakenOverError))
      updateProgress(entry, { phase: 'failed', dueAt: 0, error: messageOf(error).slice(0, 500) });
    throw error;
  } finally {
    stop();
  }
}

/** Calls `renew` often enough to keep an entry. Returns the function that stops it. */
export function whileBusy(renew: () => void): () => void {
  const timer = setInterval(() => {
    // The work itself meets the same error at its next note.
    attempt(() => renew());
  }, PATIENCE * 250);
  return () => clearInterval(timer);
}

export function note(entry: Entry, effect: Effect, notes: object): void {
  Object.assign(entry.progress.notes, notes);
  updateProgress(entry, {}, effect.survivesReboot);
}
