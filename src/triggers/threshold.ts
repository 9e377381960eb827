import { totalmem } from 'node:os';
import * as z from 'zod';
import type { Context, Fault, Trigger } from '../core/context.ts';
import {
  type Duration,
  drawFrom,
  duration,
  formatDuration,
  formatRange,
  period,
  rangeOf,
} from '../core/duration.ts';
import { InputError, messageOf } from '../core/errors.ts';
import { faultSchema } from '../core/faults/fault.ts';
import { makeTrigger } from '../core/faults/trigger.ts';
import { options, refuseExtra, SEVERAL_FAULTS, validate } from '../core/validate.ts';
import { describeTarget, type Target, targetSchema } from '../host/processes/target.ts';
import { bytesOf, formatSize, percentUpTo, shareSchema } from '../input/quantities.ts';
import { type Gauge, hostGauge, processGauge } from './gauges.ts';
import { occasionsFor, STALE_AFTER } from './occasions.ts';

export interface Level {
  /** The process to watch; by default the whole host. */
  target?: Target;
  /** In percent: of one core for a process, of all cores for the host. */
  cpu?: number | string;
  /** A size such as `'2GiB'`, or a share of the host's memory such as `'80%'`. */
  memory?: number | string;
  /** How long it must stay above the level; by default one reading is enough. */
  for?: Duration;
  /** The time between readings; 1 second by default. */
  every?: Duration;
}

export interface ThresholdContext extends Context {
  /** Percent of CPU, or bytes of memory. */
  readonly reading: number;
}

const WHERE = 'triggers.Threshold';

/**
 * Ticks once when CPU or memory has stayed above a level, and again only after it has fallen back.
 * @example triggers.Threshold({ cpu: '80%', for: '10s' }, pause)
 */
export function Threshold(level: Level, fault: Fault<ThresholdContext>, ...extra: never[]): Trigger {
  refuseExtra('triggers.Threshold', extra, SEVERAL_FAULTS);
  const schema = options({
    target: targetSchema.optional(),
    cpu: percentUpTo(level?.target === undefined ? 100 : 100_000).optional(),
    memory: shareSchema.optional(),
    for: rangeOf(duration).default([0, 0]),
    // The kernel counts CPU time in steps of 10ms, and systeminformation repeats an answer for 200ms.
    every: period.refine((seconds) => seconds >= 0.25, 'expected at least 250ms').default(1),
  });
  const { target, cpu, memory, for: stay, every } = validate(WHERE, schema, level);
  validate(WHERE, z.object({ fault: faultSchema }), { fault });
  if (!cpu === !memory)
    throw new InputError(`${WHERE}: expected either cpu or memory, as in { cpu: '80%', for: '10s' }`);

  const limit = memory ? bytesOf(memory, totalmem()) : (cpu as number);
  const subject = `the ${memory ? 'memory' : 'CPU'} of ${target ? describeTarget(target) : 'the host'}`;
  const inWords = (reading: number): string =>
    memory ? formatSize(reading) : `${Number(reading.toFixed(2))}%`;
  const openGauge = async (ctx: Context): Promise<Gauge> => {
    const resource = memory ? 'memory' : 'cpu';
    return target ? processGauge(ctx, target, resource) : hostGauge(resource);
  };

  return makeTrigger({
    name: 'Threshold',
    parts: [{ fault, note: `above ${inWords(limit)}${stay[1] > 0 ? ` for ${formatRange(stay)}` : ''}` }],
    async plan(scope) {
      await (await openGauge(scope))();
      return [`read ${subject} every ${formatDuration(every)}`];
    },
    async body(ctx) {
      const occasions = occasionsFor(ctx, fault as Fault);
      const isDue = latch(limit, () => drawFrom(stay, ctx), every + STALE_AFTER);
      const read = tolerant(ctx, await openGauge(ctx), subject);
      for (;;) {
        await ctx.clock.sleep(every, ctx.signal);
        const reading = await read();
        if (isDue(reading, ctx.clock.now()))
          occasions.take({ reading }, () => `${subject} is ${inWords(reading)}`);
      }
    },
  });
}

/** Says when readings have been above the limit for `stay`, once each time. A longer gap starts the count again. */
export function latch(
  limit: number,
  stay: number | (() => number),
  longestGap: number,
): (reading: number, at: number) => boolean {
  let armed = true;
  let since: number | undefined;
  let previous = -Infinity;
  let needed = 0;
  return (reading, at) => {
    if (reading <= limit || at - previous > longestGap) since = undefined;
    previous = at;
    if (reading <= limit) {
      armed = true;
      return false;
    }
    if (since === undefined) [since, needed] = [at, typeof stay === 'number' ? stay : stay()];
    if (!armed || at - since < needed) return false;
    armed = false;
    return true;
  };
}

/** A process that is not running, as after the fault itself, uses nothing. That is said once. */
function tolerant({ log }: Context, gauge: Gauge, subject: string): () => Promise<number> {
  let failing = false;
  return async () => {
    try {
      const reading = await gauge();
      failing = false;
      return reading ?? 0;
    } catch (error) {
      if (!failing) log.warn(`cannot read ${subject}: ${messageOf(error)}`);
      failing = true;
      return 0;
    }
  };
}
