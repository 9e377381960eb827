import { systemClock } from '../core/clock.ts';
import type { Logger } from '../core/context.ts';
import { messageOf } from '../core/errors.ts';
import type { Measures } from '../core/events.ts';
import type { Effect } from '../core/faults/effect.ts';
import { onNode } from '../core/node.ts';
import { endHelpers } from '../host/commands/tools.ts';
import { bootId } from '../host/self.ts';
import { dismissRuns } from './control.ts';
import {
  claimEntry,
  type Entry,
  readJournal,
  removeEntry,
  removeLeftovers,
  TakenOverError,
  type Unreadable,
} from './entry.ts';
import { type Holder, isDead, isFromThisBoot, ownHolder } from './holder.ts';
import { removeDeadListings } from './listings.ts';
import { foreignNamespace, isHere, neighboursOf } from './neighbours.ts';
import { note, revertHeld } from './reverting.ts';

/** Seconds that `heal` gives a live owner to start its own undo, by the phase that it is in. */
const COURTESY: Partial<Record<Entry['progress']['phase'], number>> = { holding: 1, applying: 5 };

export interface Healing {
  healed: { id: string; summary: string; measures?: Measures }[];
  /** What still stands, and why. */
  failed: { id: string; problem: string }[];
}

export interface HealOptions {
  /** Finds a built-in effect. Healing loads no other code. */
  effectOf(kind: string): Effect | undefined;
  log: Logger;
  /** `orphans` takes what has a dead or overdue owner. `all` also stops every live run, and waits for them. */
  which: 'orphans' | 'all';
  /** Lets this process's own runs go on, as a daemon that is asked to heal over its API must. */
  keepOwnRuns?: boolean;
  /** Only reports what has failed before, as another try may take as long as a daemon's `startTimeout`. */
  noRetries?: boolean;
}

export function isOrphan({ holder, progress }: Entry): boolean {
  return isDead(holder) || systemClock.now() > progress.dueAt;
}

export async function heal(folder: string, options: HealOptions): Promise<Healing> {
  const { which, effectOf } = options;
  const result: Healing = { healed: [], failed: [] };
  const began = systemClock.now();
  const taken = new Map<string, Promise<void>>();
  const awaited = new Map<string, string>();
  const inOrder: { entry: Entry; done: Promise<void> }[] = [];
  const isKept = (holder: Holder): boolean => options.keepOwnRuns === true && holder === ownHolder();
  dismissRuns(folder, which === 'all' ? (holder) => !isKept(holder) : isDead);
  removeLeftovers(folder);
  removeDeadListings(folder);

  const take = (entry: Entry): Promise<void> =>
    onNode(entry.change.node, () => healEntry(folder, entry, options)).then(
      (measures) => void result.healed.push({ id: entry.id, summary: entry.change.summary, measures }),
      (error: unknown) => {
        if (error instanceof TakenOverError) taken.delete(entry.id);
        else result.failed.push({ id: entry.id, problem: `${entry.change.summary}: ${messageOf(error)}` });
      },
    );

  // What a run starts after the first look is not this healing's business.
  const { entries, unreadable } = readJournal(folder);
  for (const { id, change } of entries) awaited.set(id, change.summary);
  for (let left = entries; ; left = readJournal(folder).entries.filter(({ id }) => awaited.has(id))) {
    const open = left.filter(({ id }) => !taken.has(id));
    const isDue = (entry: Entry): boolean =>
      isOrphan(entry) ||
      (which === 'all' && systemClock.now() - began > (COURTESY[entry.progress.phase] ?? Infinity));
    for (const entry of open
      .filter(isDue)
      .sort((a, b) => b.change.startedAt.localeCompare(a.change.startedAt))) {
      // Users' commands may rest on each other, and go newest first. The rest go at once, so that a slow
      // restart does not keep a cut in place.
      if (!effectOf(entry.kind)?.nests) {
        taken.set(entry.id, take(entry));
        continue;
      }
      const turn = Promise.all(
        inOrder.map((newer) => (mayRestOn(newer.entry, entry) ? newer.done : briefly(newer.done))),
      );
      const done = turn.then(() => take(entry));
      inOrder.push({ entry, done });
      taken.set(entry.id, done);
    }
    if (which === 'all' && open.some(({ id }) => !taken.has(id))) {
      await systemClock.sleep(0.01);
      continue;
    }
    const count = taken.size;
    await Promise.all(taken.values());
    if (which === 'orphans' || taken.size === count) break;
  }

  if (which === 'all')
    for (const [id, summary] of awaited) if (!taken.has(id)) result.healed.push({ id, summary });
  for (const entry of unreadable)
    if (!discardIfMoot(entry, effectOf))
      result.failed.push({ id: entry.id, problem: describeUnreadable(entry) });
  return result;
}

/** Whether one change may have been made under the other: in one run, and not side by side. */
function mayRestOn({ change: newer }: Entry, { change: older }: Entry): boolean {
  const [one, other] = [newer.path.split('/'), older.path.split('/')];
  const common = one
    .slice(
      0,
      Math.max(
        0,
        one.findIndex((name, index) => name !== other[index]),
      ),
    )
    .join('/');
  return newer.owner === older.owner && !/^(profile(\/\d+)?)?$|(^|\/)all(#\d+)?$/.test(common);
}

/** Keeps the order of undos that are prompt, and does not wait for one that hangs. */
async function briefly(undo: Promise<void>): Promise<void> {
  const over = new AbortController();
  await Promise.race([undo, systemClock.sleep(1, over.signal)]).finally(() => over.abort());
}

export function describeUnreadable({ file, id, problem }: Unreadable): string {
  return `cannot read ${file}: ${problem}. Undo its change by hand, then: gremlins heal --forget ${id}`;
}

async function healEntry(
  folder: string,
  found: Entry,
  { effectOf, log, noRetries }: HealOptions,
): Promise<Measures | undefined> {
  const effect = effectOf(found.kind);
  if (!effect)
    throw new Error(
      `this gremlins does not know the effect "${found.kind}". Heal with the version that made it`,
    );
  if (found.change.boot !== bootId() && !effect.survivesReboot) {
    removeEntry(found);
    return undefined;
  }
  if (!isHere(found, effect)) {
    const kind = foreignNamespace(found, effect) as keyof Entry['change']['namespaces'];
    throw new Error(
      `it is in another ${kind} namespace (${found.change.namespaces[kind]}, see lsns). Run heal in there, ` +
        `or if that namespace is gone: gremlins heal --forget ${found.id}`,
    );
  }
  if (noRetries && found.progress.phase === 'failed')
    throw new Error(`${found.progress.error}. Try again with: gremlins heal`);
  const entry = claimEntry(found);
  return revertHeld(entry, effect, async () => {
    await endHelpers(entry.id);
    return effect.revert(entry.change.state, {
      id: entry.id,
      signal: new AbortController().signal,
      log,
      notes: entry.progress.notes,
      note: (notes) => note(entry, effect, notes),
      ...neighboursOf(folder, effect, entry.id),
    });
  });
}

/** Entries for changes that a reboot ends are not flushed, so a crash may tear them, harmlessly. */
function discardIfMoot(entry: Unreadable, effectOf: HealOptions['effectOf']): boolean {
  const effect = effectOf(entry.kind);
  const moot = effect !== undefined && !effect.survivesReboot && !isFromThisBoot(entry.holder);
  if (moot) removeEntry(entry);
  return moot;
}
