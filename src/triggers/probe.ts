import * as z from 'zod';
import type { Trigger } from '../core/context.ts';
import { type Duration, duration, formatDuration, period as periodSchema } from '../core/duration.ts';
import { makeTrigger } from '../core/trigger.ts';
import { options, validate } from '../core/validate.ts';
import { DEFAULT_TIMEOUT, type HealthCheck, healthSchema, requireRunnable } from '../verdict/health.ts';

export interface ProbeOptions {
  /** The run fails once the check has failed for longer than this. Without it, results are only traced. */
  failAfter?: Duration;
  /** How long one try may take; 5 s by default. */
  timeout?: Duration;
  /** Its name in the log, the trace and the report. */
  name?: string;
}

/** Tries a health check at once and then every period, and traces each result and its latency. */
export function Probe(period: Duration, check: HealthCheck, settings: ProbeOptions = {}): Trigger {
  const schema = z.object({
    period: periodSchema,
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
      return [`try ${name} every ${formatDuration(given.period)}${limit}`];
    },
    async body({ scope, clock, signal, log }) {
      requireRunnable(given.check);
      const { tryHealth, warmUp } = await import('../verdict/try-health.ts');
      await warmUp(given.check);
      let failingSince: number | undefined;
      for (;;) {
        const began = clock.now();
        const error = await tryHealth(scope, given.check, name, timeout);
        if (error === undefined) {
          if (failingSince !== undefined)
            log.info(`probe ${name} is healthy again after ${formatDuration(clock.now() - failingSince)}`);
          failingSince = undefined;
        } else {
          if (failingSince === undefined) log.warn(`probe ${name} is failing: ${error}`);
          failingSince ??= began;
          if (clock.now() - failingSince > failAfter) {
            const { shareable: check } = given.check;
            scope.record({
              type: 'unhealthy',
              probe: name,
              check,
              limit: failAfter,
              timeout,
              period: given.period,
            });
            scope.runtime.fail(
              new Error(`probe ${name} failed for longer than ${formatDuration(failAfter)}: ${error}`),
            );
            return;
          }
        }
        await clock.sleep(Math.max(0, began + given.period - clock.now()), signal);
      }
    },
  });
}
