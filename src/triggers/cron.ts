import { CronExpressionParser } from 'cron-parser';
import * as z from 'zod';
import type { Context, Fault, Trigger } from '../core/context.ts';
import { formatDuration } from '../core/duration.ts';
import { attempt, InputError, messageOf } from '../core/errors.ts';
import { faultSchema } from '../core/faults/fault.ts';
import { makeTrigger } from '../core/faults/trigger.ts';
import { options as optionsOf, parsed, refuseExtra, show, validate } from '../core/validate.ts';
import { occasionsFor, STALE_AFTER } from './occasions.ts';

const WHERE = 'triggers.Cron';
/** Seconds between looks at the wall clock, which may be set while the timers' clock runs on. */
const LOOK_EVERY = 1;
/** Milliseconds. A clock that is set back by less does not bring the same ticks again. */
const LONGEST_STEP_BACK = 3 * 3_600_000;

/**
 * Ticks at the times of a cron expression, in `timezone` or else the host's.
 * @example triggers.Cron('0 3 * * *', kill, { timezone: 'UTC' })
 */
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
  return attempt(
    () => new Intl.DateTimeFormat('en', { timeZone: name as string }).resolvedOptions().timeZone,
  );
}

const HOUR = 3_600_000;
const DAY = 24 * HOUR;

/** The first tick after an instant. Both are in milliseconds since the epoch. */
export type Schedule = (after: number) => number;
/** How many milliseconds the zone's clock is ahead of UTC at an instant. */
type Offsets = (instant: number) => number;

/**
 * An expression for every hour keeps to real time across a daylight-saving change. One that names its hours
 * keeps to the wall clock: a time that is left out comes as much later as the clock jumped, and a time that
 * comes twice counts the first time. `hashSeed` decides the value of each `H`. Throws for a bad expression.
 */
export function cronSchedule(expression: string, timeZone: string, hashSeed: string): Schedule {
  // Given the zone, cron-parser loses a tick when it starts just after a jump, or the jump is half an hour.
  // So it walks a wall clock that never jumps, and its answers are placed in the zone here.
  const parse = (wall: number) =>
    CronExpressionParser.parse(expression, { currentDate: new Date(wall), tz: 'UTC', hashSeed });
  const keepTo = parse(0).fields.hour.values.length === 24 ? realTime : wallClock;
  return keepTo((wall) => parse(wall).next().getTime(), offsetsIn(timeZone));
}

/** Every instant at which the clock shows a matching time. */
function realTime(nextWall: Schedule, offsetAt: Offsets): Schedule {
  const next = (after: number, offset: number): number => {
    const tick = nextWall(after + offset) - offset;
    if (offsetAt(tick) === offset) return tick;
    // The clock jumps before then, so find where, and go on from there.
    let [before, past] = [after, tick];
    while (past - before > 1) {
      const middle = Math.floor((before + past) / 2);
      if (offsetAt(middle) === offset) before = middle;
      else past = middle;
    }
    return next(before, offsetAt(past));
  };
  return (after) => next(after, offsetAt(after));
}

/** One instant for each matching time. */
function wallClock(nextWall: Schedule, offsetAt: Offsets): Schedule {
  const place = (wall: number): number => {
    const [early, late] = [wall - offsetAt(wall - DAY), wall - offsetAt(wall + DAY)];
    return [early, late].find((instant) => instant + offsetAt(instant) === wall) ?? early;
  };
  const next = (after: number, offset: number): number => {
    let wall = nextWall(after + offset);
    while (place(wall) <= after) wall = nextWall(wall);
    return place(wall);
  };
  // Under the offset from before a recent jump, a time that was left out may still be to come.
  return (after) => Math.min(next(after, offsetAt(after)), next(after, offsetAt(after - 3 * HOUR)));
}

function offsetsIn(timeZone: string): Offsets {
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  return (instant) => {
    const [, sign, hours = 0, minutes = 0] = format.format(instant).match(/GMT([+-])(\d\d):(\d\d)/) ?? [];
    return (sign === '-' ? -1 : 1) * (Number(hours) + Number(minutes) / 60) * HOUR;
  };
}
