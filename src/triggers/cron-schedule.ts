import { createRequire } from 'node:module';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../package.ts';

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
  // Required, not imported, so that a mistake is reported at the line of the profile that makes it.
  const { CronExpressionParser }: typeof import('cron-parser') = createRequire(
    join(PACKAGE_ROOT, 'package.json'),
  )('cron-parser');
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
