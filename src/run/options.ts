import { resolve } from 'node:path';
import { period } from '../core/duration.ts';
import { chooseSeed } from '../core/random.ts';
import { parsed, seedSchema, validate } from '../core/validate.ts';
import { toTimeOfDay } from '../input/times.ts';
import { checkOutput, checkReplaceable } from '../trace/save.ts';
import { type ShellCommand, shellCommand } from './commands/shell.ts';

/** The options of every command that injects, as they were typed. */
export interface SessionOptions {
  seed?: string;
  trace?: string;
  check?: string;
  reset?: string;
  checkTimeout?: string;
  junit?: string;
}

export interface Judges {
  check?: ShellCommand;
  reset?: ShellCommand;
  junit?: string;
}

export function seedOf({ seed }: SessionOptions): number {
  return validate('--seed', seedSchema.optional(), seed) ?? chooseSeed();
}

/** Seconds from now, by `--for` or `--until`. */
export function limitOf(options: { for?: string; until?: string }): number | undefined {
  if (options.until === undefined) return validate('--for', period.optional(), options.for);
  const time = validate('--until', parsed('a time of day, such as 06:00', toTimeOfDay), options.until);
  const now = new Date();
  const ends = [0, 1].map((days) =>
    new Date(now.getFullYear(), now.getMonth(), now.getDate() + days, 0, 0, time).getTime(),
  );
  return ((ends.find((end) => end > now.getTime()) as number) - now.getTime()) / 1000;
}

/** Checks `--check`, `--reset`, `--junit` and `--trace` before anything is changed. Paths no longer depend on the folder. */
export async function judgesOf({
  check,
  reset,
  checkTimeout,
  junit,
  trace,
}: SessionOptions): Promise<Judges> {
  if (junit !== undefined) checkOutput('--junit', junit, 'junit', [trace]);
  if (trace !== undefined) checkReplaceable('--trace', trace, 'trace');
  return {
    junit: junit && resolve(junit),
    check: check === undefined ? undefined : await shellCommand('--check', check, checkTimeout),
    reset: reset === undefined ? undefined : await shellCommand('--reset', reset, checkTimeout),
  };
}
