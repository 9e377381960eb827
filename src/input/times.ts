import { attempt } from '../core/errors.ts';
import { parsed } from '../core/validate.ts';

// Times of day, and the zones that they are in.

const HOUR = 3_600_000;

export const zoneSchema = parsed<string, string>("a time zone such as 'Europe/Berlin' or 'UTC'", zoneNamed);

/** The zone's own spelling, or the host's zone for undefined. */
export function zoneNamed(name: unknown): string | undefined {
  return attempt(
    () => new Intl.DateTimeFormat('en', { timeZone: name as string }).resolvedOptions().timeZone,
  );
}

/** How many milliseconds the zone's clock is ahead of UTC at an instant. */
export type Offsets = (instant: number) => number;

export function offsetsIn(timeZone: string): Offsets {
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  return (instant) => {
    const [, sign, hours = 0, minutes = 0] = format.format(instant).match(/GMT([+-])(\d\d):(\d\d)/) ?? [];
    return (sign === '-' ? -1 : 1) * (Number(hours) + Number(minutes) / 60) * HOUR;
  };
}

/** In seconds since midnight, from `06:00` or `06:00:30`. */
export function toTimeOfDay(value: unknown): number | undefined {
  const [, hours, minutes, seconds = 0] = `${value}`.trim().match(/^(\d\d?):([0-5]\d)(?::([0-5]\d))?$/) ?? [];
  const time = Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds);
  return time <= 86_400 ? time : undefined;
}
