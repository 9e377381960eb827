import type { Context, Fault } from '../core/context.ts';
import { nameOf } from '../core/faults/fault.ts';
import { fire } from '../core/faults/trigger.ts';

/** Seconds. An occasion that is noticed later than this, as after a stall, is let go. */
export const STALE_AFTER = 5;
/** Past this many skips in a second, they are traced as a count: a busy log would otherwise fill the disk. */
const SKIPS_A_SECOND = 10;

export interface Occasions {
  /** Starts the fault, unless it is still running. Returns whether it did. */
  take(extras?: object, why?: () => string): boolean;
  skip(reason: string): void;
}

/** For a trigger whose occasions come whether or not its fault has ended. */
export function occasionsFor(ctx: Context, fault: Fault): Occasions {
  const busy = `${nameOf(fault)} is still running`;
  let running = false;
  let window = { began: -Infinity, skips: 0 };
  let untold = { count: 0, reason: '' };

  const tell = (): void => {
    if (untold.count > 0)
      ctx.record({ type: 'skip', reason: `${untold.reason} (${untold.count} more times)` });
    untold = { count: 0, reason: '' };
  };
  const skip = (reason: string): void => {
    const now = ctx.clock.now();
    if (now - window.began >= 1) {
      tell();
      window = { began: now, skips: 0 };
    }
    if (++window.skips <= SKIPS_A_SECOND) ctx.record({ type: 'skip', reason });
    else untold = { count: untold.count + 1, reason };
  };
  ctx.scope.defer(tell);

  return {
    skip,
    take(extras, why) {
      if (running) {
        skip(busy);
        return false;
      }
      if (why) ctx.log.info(why());
      running = true;
      void fire(ctx, fault, { extras }).then(() => {
        running = false;
      });
      return true;
    },
  };
}
