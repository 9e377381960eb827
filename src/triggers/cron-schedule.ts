import { createRequire } from 'node:module';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../package.ts';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;

/** The first tick after an instant. Both are in milliseconds since the epoch. */
export type Schedule = (after: number) => number;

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
  const parse = (after: number, tz: string) =>
    CronExpressionParser.parse(expression, { currentDate: new Date(after), tz, hashSeed });
  if (parse(0, 'UTC').fields.hour.values.length === 24)
    return (after) => parse(after, timeZone).next().getTime();

  // Given the zone, cron-parser loses a tick when it starts just after a jump, or the jump is half an hour.
  // So it walks a wall clock that never jumps, and its answers are placed in the zone here.
  const offsetAt = offsetsIn(timeZone);
  const place = (wall: number): number => {
    const [early, late] = [wall - offsetAt(wall - DAY), wall - offsetAt(wall + DAY)];
    return [early, late].find((instant) => instant + offsetAt(instant) === wall) ?? early;
  };
  const firstAfter = (after: number, offset: number): number => {
    const walls = parse(after + offset, 'UTC');
    for (;;) {
      const instant = place(walls.next().getTime());
      if (instant > after) return instant;
    }
  };
  return (after) => {
    // Under the offset from before a recent jump, a time that was left out may still be to come.
    const offsets = new Set([offsetAt(after), offsetAt(after - 3 * HOUR)]);
    return Math.min(...[...offsets].map((offset) => firstAfter(after, offset)));
  };
}

function offsetsIn(timeZone: string): (instant: number) => number {
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  return (instant) => {
    const [, sign, hours = 0, minutes = 0] = format.format(instant).match(/GMT([+-])(\d\d):(\d\d)/) ?? [];
    return (sign === '-' ? -1 : 1) * (Number(hours) + Number(minutes) / 60) * HOUR;
  };
}
