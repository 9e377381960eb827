import * as z from 'zod';
import type { Trigger } from '../core/context.ts';
import {
  type Duration,
  duration,
  formatDuration,
  formatRange,
  period as periodSchema,
  rangeOf,
} from '../core/duration.ts';
import { makeTrigger } from '../core/faults/trigger.ts';
import { options, refuseExtra, validate } from '../core/validate.ts';
import { DEFAULT_TIMEOUT, type HealthCheck, healthSchema, requireRunnable } from '../run/health/health.ts';
import { probe } from '../run/health/monitor.ts';

export interface ProbeOptions {
  /** The run fails once the check has failed for longer than this. Without it, an outage is only traced. */
  failAfter?: Duration;
  /** How long one try may take; 5 s by default. */
  timeout?: Duration;
  /** Its name in the log, the trace and the report. */
  name?: string;
}

/**
 * Tries a health check at once and then every period, and traces each result and its latency.
 * @example triggers.Probe('1s', 'localhost:2379', { failAfter: '30s' })
 */
export function Probe(
  period: Duration,
  check: HealthCheck,
  settings: ProbeOptions = {},
  ...extra: never[]
): Trigger {
  refuseExtra('triggers.Probe', extra);
  const schema = z.object({
    period: rangeOf(periodSchema),
    check: healthSchema,
    options: options({
      failAfter: duration.optional(),
      timeout: periodSchema.optional(),
      name: z.string().min(1).optional(),
    }),
  });
  const given = validate('triggers.Probe', schema, { period, check, options: settings });
  const { failAfter = Infinity, timeout = DEFAULT_TIMEOUT, name = given.check.label } = given.options;
  return makeTrigger({
    name: 'Probe',
    plan() {
      requireRunnable(given.check);
      const limit =
        failAfter < Infinity ? `, and fail the run after ${formatDuration(failAfter)} of failure` : '';
      return [`try ${name} every ${formatRange(given.period)}${limit}`];
    },
    async body({ scope }) {
      await probe(
        scope,
        { health: given.check, name, limit: failAfter, timeout, period: given.period[1] },
        given.period,
      );
    },
  });
}
