import { systemClock } from '../core/clock.ts';
import type { Effect, Neighbours } from '../core/effect.ts';
import { messageOf } from '../core/errors.ts';
import { bootId, ownNamespaces } from '../host/self.ts';
import { announce, wasAnnounced } from './announcements.ts';
import {
  type Entry,
  isJournalStale,
  readJournal,
  retireEntry,
  TakenOverError,
  updateProgress,
} from './entry.ts';
import { isDead } from './holder.ts';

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
    try {
      renew();
    } catch {
      // The work itself meets the same error at its next note.
    }
  }, PATIENCE * 250);
  return () => clearInterval(timer);
}

export function note(entry: Entry, effect: Effect, notes: object): void {
  Object.assign(entry.progress.notes, notes);
  updateProgress(entry, {}, effect.survivesReboot);
}

export function neighboursOf(folder: string, effect: Effect, id: string): Neighbours {
  // Where owners cannot take their entries off the journal, only the time tells which are over.
  const isOver = ({ holder, progress }: Entry): boolean =>
    isJournalStale() &&
    (isDead(holder) || (progress.phase === 'holding' && progress.endsAt <= systemClock.now()));
  return {
    others: (read, kind = effect.kind) =>
      readJournal(folder, kind)
        .entries.filter((entry) => entry.id !== id && isHere(entry, effect) && !isOver(entry))
        .flatMap(({ change, progress }) => {
          try {
            return read(change.state as never, progress.notes);
          } catch {
            return [];
          }
        }),
    announce: (names) => announce(folder, names),
    wasAnnounced: (name) => wasAnnounced(folder, name),
  };
}

/** Whether the entry's change is in the boot and the namespaces that this process would act on. */
export function isHere(entry: Entry, effect: Effect): boolean {
  if (entry.change.boot !== bootId()) return effect.survivesReboot === true;
  return foreignNamespace(entry, effect) === undefined;
}

export function foreignNamespace(
  { change }: Entry,
  effect: Effect,
): Effect['namespaces'][number] | undefined {
  const own = ownNamespaces();
  return effect.namespaces.find((kind) => change.namespaces[kind] !== own[kind]);
}
