import { messageOf } from '../errors.ts';
import type { Scope } from '../scope.ts';
import type { JournalledEffect, Lapse } from './effect.ts';

export interface Holding {
  effect: string;
  id: string;
  summary: string;
  /** On the scope's clock. */
  end: number;
  inspect?(): Lapse | undefined | Promise<Lapse | undefined>;
}

/** Seconds between inspections: a lapse is mended within two, and a held fault costs under 1% of a core. */
const INTERVAL = 1.6;
/** A change that has lapsed at this many inspections in a row is not holding at all. */
const MOST_IN_A_ROW = 3;

/** Waits out an effect's time, and puts it back whenever it has stopped holding. */
export async function hold(scope: Scope, entry: JournalledEffect, holding: Holding): Promise<void> {
  const { clock, signal, runtime } = scope;
  const { end, inspect, ...effect } = holding;
  if (!inspect) return clock.sleep(end - clock.now(), signal);
  let soundAt = clock.now();
  for (let inARow = 0; ; ) {
    await clock.sleep(Math.min(soundAt + INTERVAL, end) - clock.now(), signal).catch(() => {});
    const began = clock.now();
    const isLast = signal.aborted || began >= end;
    // After a stall its lease may have ended it on time, and an interruption may have reached its target too.
    if (began > end + INTERVAL || (isLast && runtime.interruption.aborted)) return signal.throwIfAborted();
    const lapse = await inspectOwn(entry, inspect);
    if (lapse === 'healed') return clock.sleep(end - clock.now(), signal);
    if (lapse && isLast) throw new Error(`it had stopped holding before its end: ${lapse.reason}`);
    if (isLast) return signal.throwIfAborted();
    inARow = lapse ? inARow + 1 : 0;
    if (lapse) {
      if (inARow >= MOST_IN_A_ROW) throw new Error(`it keeps being undone: ${lapse.reason}`);
      await entry
        .reapply(() => lapse.mend(Math.max(0, end - clock.now())))
        .catch((error: unknown) => {
          throw new Error(`${lapse.reason}, and it could not be put back: ${messageOf(error)}`);
        });
      const gap = Math.round((clock.now() - soundAt) * 1e3) / 1e3;
      scope.record({ type: 'lapsed', ...effect, reason: lapse.reason, gap });
    }
    soundAt = began;
  }
}

/** What a healer has undone is no lapse. */
async function inspectOwn(
  entry: JournalledEffect,
  inspect: NonNullable<Holding['inspect']>,
): Promise<Lapse | 'healed' | undefined> {
  try {
    const lapse = await inspect();
    return lapse && !entry.isOurs() ? 'healed' : lapse;
  } catch (error) {
    if (entry.isOurs()) throw error;
    return 'healed';
  }
}
