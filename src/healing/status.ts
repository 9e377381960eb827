import { systemClock } from '../core/clock.ts';
import type { Hit } from '../core/events.ts';
import { readJournal } from './entry.ts';
import { isFromThisBoot, pidOf } from './holder.ts';
import { describeUnreadable, isOrphan } from './recovery.ts';

export interface InForce {
  id: string;
  effect: string;
  summary: string;
  hits: Hit[];
  path?: string;
  phase: 'applying' | 'holding' | 'reverting' | 'failed' | 'unreadable';
  startedAt?: string;
  /** Seconds until it is reverted. */
  remaining: number;
  /** The pid of the gremlins that answers for it. */
  owner?: number;
  /** Its owner is dead or overdue, so it stands until somebody heals it. */
  orphaned: boolean;
  error?: string;
}

/** The journal without its private parts. */
export function effectsInForce(folder: string): InForce[] {
  const { entries, unreadable } = readJournal(folder);
  const known = entries.map((entry): InForce => {
    const { id, kind, holder, change, progress } = entry;
    const { summary, hits, path, startedAt } = change;
    const left =
      isFromThisBoot(holder) && progress.phase !== 'failed' ? progress.endsAt - systemClock.now() : 0;
    const remaining = Math.max(0, Math.round(left * 1000) / 1000);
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
  return [
    ...known.sort((a, b) => String(a.startedAt).localeCompare(String(b.startedAt))),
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
