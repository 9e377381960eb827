import * as z from 'zod';
import type { Random } from './random.ts';
import { parsed } from './validate.ts';

/** Seconds, or a string such as `'250ms'`, `'5m'` or `'1h30m'`. A fault or trigger also takes a range. Inside gremlins every time is in seconds. */
export type Duration = number | string;

const UNITS: Record<string, number> = { us: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600, d: 86_400 };
/** The longest duration that there is. */
export const FOR_EVER = 365 * 86_400;
const NUMBER = String.raw`(\d+(?:\.\d+)?|\.\d+)`;
const PART = new RegExp(`${NUMBER} ?(us|ms|s|m|h|d) ?`, 'g');
const BARE = new RegExp(`^${NUMBER}$`);

export const duration = parsed<Duration, number>(
  "a duration from 0 to 365d: seconds, or a string such as '250ms' or '5m'",
  toSeconds,
);

export const period = parsed<Duration, number>(
  "a duration above 0 and up to 365d: seconds, or a string such as '250ms' or '5m'",
  (value) => toSeconds(value) || undefined,
);

/** Other tools count a bare delay in milliseconds, so here it must carry its unit. */
export const delay = parsed<string, number>("a time with its unit, such as '50ms' or '2s'", (value) =>
  typeof value === 'string' && !BARE.test(value.trim()) ? toSeconds(value) : undefined,
);

/** A duration that is drawn anew each time, such as `'1s..10s'`. A plain one has two equal ends. */
export type Range = readonly [low: number, high: number];

/** The two ends of a range as they were written, or undefined for anything else. */
export function splitRange(value: unknown): [string, string] | undefined {
  const [, low, high] = (typeof value === 'string' && value.match(/^(.+?)\.\.(.+)$/)) || [];
  return low && high ? [low.trim(), high.trim()] : undefined;
}

export function rangeOf(end: z.ZodType<number>): z.ZodType<Range, Duration> {
  return z.custom<Duration>().transform((input, context) => {
    const ends = (splitRange(input) ?? [input, input]).map((each) => end.safeParse(each));
    const [low = 0, high = 0] = ends.map(({ data }) => data);
    const problem =
      ends.find(({ error }) => error)?.error?.issues[0]?.message ??
      (low > high && 'expected a range with its shorter end first');
    if (problem) context.issues.push({ code: 'custom', message: problem, input });
    return [low, high];
  });
}

/** A plain duration takes nothing from the stream. A drawn one is in whole microseconds. */
export function drawFrom([low, high]: Range, ctx: { readonly random: Random }): number {
  return low === high ? low : Math.round((low + (high - low) * ctx.random.float()) * 1e6) / 1e6;
}

export function formatRange([low, high]: Range): string {
  return low === high ? formatDuration(low) : `${formatDuration(low)}..${formatDuration(high)}`;
}

export function formatDuration(seconds: number): string {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(1))}s`;
  const whole = Math.round(seconds);
  const parts = {
    d: Math.floor(whole / 86_400),
    h: Math.floor(whole / 3600) % 24,
    m: Math.floor(whole / 60) % 60,
    s: whole % 60,
  };
  return Object.entries(parts)
    .map(([unit, count]) => (count > 0 ? `${count}${unit}` : ''))
    .join('');
}

function toSeconds(value: unknown): number | undefined {
  const seconds = typeof value === 'string' ? readText(value.trim().toLowerCase()) : value;
  return typeof seconds === 'number' && seconds >= 0 && seconds <= FOR_EVER ? seconds : undefined;
}

function readText(text: string): number | undefined {
  if (text === '' || text.length > 40) return undefined;
  if (BARE.test(text)) return Number(text);
  let seconds = 0;
  const rest = text.replace(PART, (_part, amount: string, unit: string) => {
    seconds += Number(amount) * (UNITS[unit] as number);
    return '';
  });
  return rest === '' ? Math.round(seconds * 1e9) / 1e9 : undefined;
}
