import { CronExpressionParser } from 'cron-parser';
import * as z from 'zod';
import type { Context, Fault, Trigger } from '../core/context.ts';
import { formatDuration, period } from '../core/duration.ts';
import { InputError, messageOf } from '../core/errors.ts';
import { faultSchema } from '../core/faults/fault.ts';
import { makeTrigger } from '../core/faults/trigger.ts';
import { options as optionsOf, parsed, refuseExtra, show, validate } from '../core/validate.ts';
import { type Offsets, offsetsIn, zoneNamed, zoneSchema } from '../input/times.ts';
import { occasionsFor, STALE_AFTER } from './occasions.ts';

const WHERE = 'triggers.Cron';
const ZONE_PREFIX = /^(?:CRON_)?TZ=(\S+)\s+/i;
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
        typeof value === 'string' &&
        /^(@every\s+\S+|@\w+|\S+(\s+\S+){4,5})$/i.test(value.trim().replace(ZONE_PREFIX, ''))
          ? value.trim()
          : undefined,
    ),
    fault: faultSchema,
  });

  const whole = validate(WHERE, schema, { expression, fault }).expression;
  const text = whole.replace(ZONE_PREFIX, '');
  const prefixed = validate(WHERE, zoneSchema.optional(), whole.match(ZONE_PREFIX)?.[1]);
  const { timezone = prefixed ?? zoneNamed(undefined) ?? 'UTC' } = validate(
    WHERE,
    optionsOf({ timezone: zoneSchema.optional() }),
    options,
  );
  if (prefixed && prefixed !== timezone)
    throw new InputError(
      `${WHERE}: the expression is in ${prefixed}, but timezone says ${timezone}. Give one of them`,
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

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
/** The calendar repeats in 28 years. */
const LONGEST_WAIT = 29 * 366 * DAY;
const FIELDS = ['second', 'minute', 'hour', 'dayOfMonth', 'month', 'dayOfWeek'];

/** The first tick after an instant. Both are in milliseconds since the epoch. */
export type Schedule = (after: number) => number;
/**
 * An expression for every hour keeps to real time across a daylight-saving change. One that names its hours
 * keeps to the wall clock: a time that is left out comes as much later as the clock jumped, and a time that
 * comes twice counts the first time. `hashSeed` decides the value of each `H`. Throws for a bad expression.
 */
export function cronSchedule(expression: string, timeZone: string, hashSeed: string): Schedule {
  const every = expression.match(/^@every\s+(.*)/i)?.[1];
  if (every) {
    const interval = Math.ceil(validate('@every', period, every) * 1000);
    let first: number | undefined;
    // Counted from the start, so that a late tick does not put off the others.
    return (after) => {
      first ??= after;
      return after + interval - ((((after - first) % interval) + interval) % interval);
    };
  }
  const fields = fieldsOf(expression);
  const [, , , days = '', , weekdays = ''] = fields;
  // cronie takes a day that matches either field, unless one of them begins with a star.
  const needsBoth = [days, weekdays].some((field) => field.startsWith('*/'));
  // Given the zone, cron-parser loses a tick when it starts just after a jump, or the jump is half an hour.
  // So it walks a wall clock that never jumps, and its answers are placed in the zone here.
  const parse = (own: string[], wall: number) =>
    CronExpressionParser.parse(own.join(' '), { currentDate: new Date(wall), tz: 'UTC', hashSeed });
  const nextWall = (after: number): number => {
    if (!needsBoth) return parse(fields, after).next().getTime();
    for (let wall = after; wall < after + LONGEST_WAIT; ) {
      const byDate = parse(fields.with(5, '*'), wall).next().getTime();
      const byWeekday = parse(fields.with(3, '*'), byDate - 1)
        .next()
        .getTime();
      if (byDate === byWeekday) return byDate;
      wall = byWeekday - 1;
    }
    throw new Error('no day matches both its day of the month and its day of the week');
  };
  const keepTo = parse(fields, 0).fields.hour.values.length === 24 ? realTime : wallClock;
  return keepTo(nextWall, offsetsIn(timeZone));
}

/** Six fields as cron-parser takes them, or a name. It refuses a range that wraps, and a list whose items overlap. */
function fieldsOf(expression: string): string[] {
  const fields = expression.toLowerCase().replace('@midnight', '@daily').split(/\s+/);
  if (fields.length === 1) return fields;
  return (fields.length === 5 ? ['0', ...expression.split(/\s+/)] : expression.split(/\s+/)).map(
    (field, index) => {
      if (!/[,-]/.test(field) || /#|\bH|L\b|\dW/i.test(field.replace(/jul/gi, ''))) return field;
      const valuesOf = (item: string): number[] => {
        const alone = Array<string>(6).fill('*').with(index, item).join(' ');
        return [...CronExpressionParser.parse(alone).fields[FIELDS[index] as 'hour'].values].map((value) =>
          index === 5 ? value % 7 : value,
        );
      };
      const values = field.split(',').flatMap((item) => {
        const [, from, to, step = 1] = item.match(/^(\w+)-(\w+)(?:\/(\d+))?$/) ?? [];
        const [low = 0, high = 0] = from && to ? [from, to].map((end) => valuesOf(end)[0] as number) : [];
        if (low <= high) return valuesOf(item);
        const all = [...new Set(valuesOf('*'))];
        return [...all.filter((value) => value >= low), ...all.filter((value) => value <= high)].filter(
          (_, at) => at % Number(step) === 0,
        );
      });
      return [...new Set(values)].join();
    },
  );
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
