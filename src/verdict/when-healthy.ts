import * as z from 'zod';
import type { Context, Fault } from '../core/context.ts';
import { type Duration, formatDuration, period } from '../core/duration.ts';
import { ambient, faultSchema, makeFault } from '../core/fault.ts';
import { options, refuseExtra, validate } from '../core/validate.ts';
import { DEFAULT_TIMEOUT, type HealthCheck, healthSchema, requireRunnable } from './health.ts';

export interface WhenHealthyOptions {
  /** How long to wait for health, before the fault and again after it; 60 s by default. */
  timeout?: Duration;
  /** How long one try may take; 5 s by default. */
  checkTimeout?: Duration;
  /** The check's name in the log, the trace and the report. */
  name?: string;
}

/** Waits for health, runs the fault, and waits for health again. No recovery fails the whole run. */
export function whenHealthy(
  check: HealthCheck,
  fault: Fault,
  settings: WhenHealthyOptions = {},
  ...extra: never[]
): (ctx?: Context) => Promise<void> {
  refuseExtra('metafaults.whenHealthy', extra);
  const schema = z.object({
    check: healthSchema,
    fault: faultSchema,
    options: options({
      timeout: period.optional(),
      checkTimeout: period.optional(),
      name: z.string().min(1).optional(),
    }),
  });
  const given = validate('metafaults.whenHealthy', schema, { check, fault, options: settings });
  const health = given.check;
  const { timeout: limit = 60, checkTimeout: timeout = DEFAULT_TIMEOUT, name = health.label } = given.options;
  const wait = { health, name, limit, timeout };
  const isStanding = ambient.getStore() === undefined;
  return makeFault({
    name: 'whenHealthy',
    parts: [{ fault }],
    plan() {
      requireRunnable(health);
      return [`wait up to ${formatDuration(limit)} for ${name}, before the fault and after it`];
    },
    async body({ scope }: Context) {
      const { betweenHealth } = await import('./recovery.ts');
      await betweenHealth(scope, wait, fault, isStanding);
    },
  }) as (ctx?: Context) => Promise<void>;
}
