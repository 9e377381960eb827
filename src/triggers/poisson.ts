import * as z from 'zod';
import type { Fault, Trigger } from '../core/context.ts';
import { type Duration, drawFrom, formatDuration, formatRange, period, rangeOf } from '../core/duration.ts';
import { faultSchema } from '../core/faults/fault.ts';
import { makeTrigger } from '../core/faults/trigger.ts';
import { refuseExtra, SEVERAL_FAULTS, validate } from '../core/validate.ts';
import { occasionsFor, STALE_AFTER } from './occasions.ts';

/**
 * Ticks at random, on average once in `meanPeriod`. No tick says anything about when the next will come.
 * @example triggers.Poisson('5m', kill)
 */
export function Poisson(meanPeriod: Duration, fault: Fault, ...extra: never[]): Trigger {
  refuseExtra('triggers.Poisson', extra, SEVERAL_FAULTS);
  const schema = z.object({ meanPeriod: rangeOf(period), fault: faultSchema });
  const mean = validate('triggers.Poisson', schema, { meanPeriod, fault }).meanPeriod;
  return makeTrigger({
    name: 'Poisson',
    parts: [{ fault, note: `on average every ${formatRange(mean)}` }],
    async body(ctx) {
      const occasions = occasionsFor(ctx, fault);
      for (;;) {
        const gap = -drawFrom(mean, ctx) * Math.log(1 - ctx.random.float());
        const due = ctx.clock.now() + gap;
        await ctx.clock.sleep(gap, ctx.signal);
        const late = ctx.clock.now() - due;
        if (late > STALE_AFTER) occasions.skip(`the tick came ${formatDuration(late)} late`);
        else occasions.take();
      }
    },
  });
}
