import type { EffectContext } from '../../core/faults/effect.ts';
import { current, type Identity, sendSignal } from '../proc.ts';
import type { Watched } from './exits.ts';

export interface Pause {
  leaders: Identity[];
  members: Identity[];
  targets: Watched[];
}

export interface PauseNotes {
  /** An entry that never got this far may vanish without a revert, so nobody leaves the resuming to it. */
  holding: boolean;
}

type Stop = 'SIGSTOP' | 'SIGCONT';
type Others = Pick<EffectContext, 'others'>;

export function isStopped(identity: Identity): boolean {
  return current(identity)?.state === 'T';
}

/** One that is stopped, and not by gremlins. Pauses may begin and end between two looks, so it takes several. */
export function stoppedByOthers(members: Identity[], ctx: Others): Identity | undefined {
  let suspects = members;
  for (let looks = 0; looks < 5 && suspects.length > 0; looks++) {
    const stopped = suspects.filter(isStopped);
    const ours = stopped.length > 0 ? pausedKeys(ctx, () => true) : new Set();
    suspects = stopped.filter((member) => !ours.has(keyOf(member)));
  }
  return suspects[0];
}

/**
 * Leaves each process stopped if a pause holds it, and otherwise running; `last` is what the caller last
 * sent them. There is no lock, since a holder may itself be stopped. So it looks again after every signal,
 * for a pause that has begun or ended meanwhile.
 */
export function settleStops(members: Identity[], last: Stop, ctx: Others): void {
  const sent = new Map<Identity, Stop>();
  for (let changed = true; changed; ) {
    changed = false;
    const held = pausedKeys(ctx, ({ holding }) => holding);
    for (const member of members.toReversed()) {
      const wanted = held.has(keyOf(member)) ? 'SIGSTOP' : 'SIGCONT';
      if (wanted === (sent.get(member) ?? last)) continue;
      sendSignal(member, wanted);
      sent.set(member, wanted);
      changed = true;
    }
  }
}

function pausedKeys(ctx: Others, counts: (notes: Partial<PauseNotes>) => unknown): Set<string> {
  return new Set(
    ctx.others<string, Pause, PauseNotes>(
      ({ members }, notes) => (counts(notes) ? members.map(keyOf) : []),
      'pause',
    ),
  );
}

function keyOf({ pid, start }: Identity): string {
  return `${pid} ${start}`;
}
