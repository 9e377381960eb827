import { systemClock } from '../core/clock.ts';
import type { Listing } from '../core/faults/effect.ts';
import { readJournal } from './entry.ts';
import { isFromThisBoot, pidOf } from './holder.ts';
import { readListings } from './listings.ts';
import { describeUnreadable, isOrphan } from './recovery.ts';

export interface InForce extends Omit<Listing, 'path' | 'duration'> {
  path?: string;
  phase: 'applying' | 'holding' | 'reverting' | 'failed' | 'unreadable';
  startedAt?: string;
  /** Seconds until it is reverted. Null for a rule that lasts as long as its proxy. */
  remaining: number | null;
  /** The pid of the gremlins that answers for it. */
  owner?: number;
  /** Its owner is dead or overdue, so it stands until somebody heals it. */
  orphaned: boolean;
  error?: string;
}

/** The journal without its private parts, and the rules of live proxies. */
export function effectsInForce(folder: string): InForce[] {
  const { entries, unreadable } = readJournal(folder);
  const known = entries.map((entry): InForce => {
    const { id, kind, holder, change, progress } = entry;
    const { summary, hits, path, startedAt } = change;
    const remaining = isFromThisBoot(holder) && progress.phase !== 'failed' ? until(progress.endsAt) : 0;
    return {
      id,
      effect: kind,
      summary,
      hits,
      path,
      phase: progress.phase,
      startedAt,
      remaining,
      owner: pidOf(holder),
      orphaned: isOrphan(entry),
      error: progress.error,
    };
  });
  const listed = readListings(folder).map(
    ({ holder, endsAt, ...listing }): InForce => ({
      ...listing,
      phase: 'holding',
      remaining: endsAt === undefined ? null : until(endsAt),
      owner: pidOf(holder),
      orphaned: false,
    }),
  );
  return [
    ...[...known, ...listed].sort((a, b) => String(a.startedAt).localeCompare(String(b.startedAt))),
    ...unreadable.map(
      (entry): InForce => ({
        id: entry.id,
        effect: entry.kind,
        summary: 'unknown',
        hits: [],
        phase: 'unreadable',
        remaining: 0,
        orphaned: true,
        error: describeUnreadable(entry),
      }),
    ),
  ];
}

function until(time: number): number {
  return Math.max(0, Math.round((time - systemClock.now()) * 1000) / 1000);
}
