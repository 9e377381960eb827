import * as z from 'zod';
import type { Context, Fault, Trigger } from '../core/context.ts';
import { formatDuration } from '../core/duration.ts';
import { InputError, messageOf } from '../core/errors.ts';
import { faultSchema } from '../core/fault.ts';
import { makeTrigger } from '../core/trigger.ts';
import { options as optionsOf, parsed, refuseExtra, show, validate } from '../core/validate.ts';
import { cronSchedule, type Schedule } from './cron-schedule.ts';
import { occasionsFor, STALE_AFTER } from './occasions.ts';

const WHERE = 'triggers.Cron';
/** Seconds between looks at the wall clock, which may be set while the timers' clock runs on. */
const LOOK_EVERY = 1;
/** Milliseconds. A clock that is set back by less does not bring the same ticks again. */
const LONGEST_STEP_BACK = 3 * 3_600_000;

/** Ticks at the times of a cron expression, in `timezone` or else the host's. */
export function Cron(
  expression: string,
  fault: Fault,
  options: { timezone?: string } = {},
  ...extra: never[]
): Trigger {
  refuseExtra('triggers.Cron', extra);
  const schema = z.object({
    // cron-parser would fill in missing fields, and so read `5 * * *` as every minute.
    expression: parsed<string, string>(
      "five fields, six with seconds first, or a name such as '@hourly'",
      (value) =>
        typeof value === 'string' && /^(@\w+|\S+(\s+\S+){4,5})$/.test(value.trim())
          ? value.trim()
          : undefined,
    ),
    fault: faultSchema,
  });
  const zoneSchema = parsed<string, string>("a time zone such as 'Europe/Berlin' or 'UTC'", zoneNamed);
  const text = validate(WHERE, schema, { expression, fault }).expression;
  const { timezone = zoneNamed(undefined) ?? 'UTC' } = validate(
    WHERE,
    optionsOf({ timezone: zoneSchema.optional() }),
    options,
  );
  try {
    cronSchedule(text, timezone, 'any')(Date.now());
  } catch (error) {
    throw new InputError(`${WHERE}: ${show(text)} is not a schedule: ${messageOf(error)}`);
  }
  const scheduleFor = ({ random }: Context): Schedule => cronSchedule(text, timezone, `${random.float()}`);

  return makeTrigger({
    name: 'Cron',
    parts: [{ fault, note: `at ${text}, ${timezone}` }],
    plan: (scope) => [`next at ${new Date(scheduleFor(scope)(Date.now())).toISOString()}`],
    async body(ctx) {
      const occasions = occasionsFor(ctx, fault);
      const schedule = scheduleFor(ctx);
      let latest = Date.now();
      let due = schedule(latest);
      for (;;) {
        await ctx.clock.sleep(Math.min((due - Date.now()) / 1000, LOOK_EVERY), ctx.signal);
        const now = Date.now();
        if (now < due && now >= latest - LONGEST_STEP_BACK) continue;
        const late = (now - due) / 1000;
        if (late > STALE_AFTER)
          occasions.skip(`the tick of ${new Date(due).toISOString()} came ${formatDuration(late)} late`);
        else if (late >= 0) occasions.take();
        latest = now;
        due = schedule(now);
      }
    },
  });
}

/** The zone's own spelling, or the host's zone for undefined. */
function zoneNamed(name: unknown): string | undefined {
  try {
    return new Intl.DateTimeFormat('en', { timeZone: name as string }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}
