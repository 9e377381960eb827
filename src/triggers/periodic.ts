import * as z from 'zod';
import type { Fault, Trigger } from '../core/context.ts';
import { type Duration, drawFrom, formatRange, period as periodSchema, rangeOf } from '../core/duration.ts';
import { faultSchema } from '../core/faults/fault.ts';
import { fire, makeTrigger } from '../core/faults/trigger.ts';
import { refuseExtra, SEVERAL_FAULTS, validate } from '../core/validate.ts';

/** Sleeps, runs the fault to its end, and repeats. @example triggers.Periodic('45s', pause) */
export function Periodic(period: Duration, fault: Fault, ...extra: never[]): Trigger {
  refuseExtra('triggers.Periodic', extra, SEVERAL_FAULTS);
  const schema = z.object({ period: rangeOf(periodSchema), fault: faultSchema });
  const seconds = validate('triggers.Periodic', schema, { period, fault }).period;
  return makeTrigger({
    name: 'Periodic',
    parts: [{ fault, note: `after every ${formatRange(seconds)} of quiet` }],
    async body(ctx) {
      for (;;) {
        await ctx.clock.sleep(drawFrom(seconds, ctx), ctx.signal);
        await fire(ctx, fault);
      }
    },
  });
}
