import { formatDuration } from '../core/duration.ts';
import type { Scope } from '../core/scope.ts';
import { requireRunnable } from './health.ts';
import { type HealthLimits, HealthMonitor } from './monitor.ts';
import { warmUp } from './try-health.ts';

/** Seconds that a try gets when it begins just before the limit, so that a healthy answer has time to come. */
const SHORTEST_TRY = 0.25;

/** Tries a check every period, until the scope ends or the check has failed for longer than its limit. */
export async function probe(scope: Scope, limits: HealthLimits & { period: number }): Promise<void> {
  const { clock, signal, log } = scope;
  const { health, name, limit, timeout, period } = limits;
  requireRunnable(health);
  await warmUp(health);
  const monitor = new HealthMonitor(scope.runtime, limits);
  for (;;) {
    const began = clock.now();
    const since = monitor.failingSince;
    // A try that hangs is an outage from its start, so it is given up when that has lasted too long.
    const left = (since ?? began) + limit - began;
    const allowed = left > 0 ? Math.max(left, Math.min(limit, SHORTEST_TRY)) : limit || timeout;
    const problem = await monitor.try(scope, Math.min(timeout, allowed));
    const now = clock.now();
    if (problem === undefined) {
      if (since !== undefined)
        log.info(`probe ${name} is healthy again after ${formatDuration(now - since)}`);
    } else {
      if (since === undefined) log.warn(`probe ${name} is failing: ${problem}`);
      if (now - (since ?? began) > limit || now - began >= allowed)
        return monitor.fail(scope.path, `failed for longer than ${formatDuration(limit)}`);
    }
    await clock.sleep(Math.max(0, began + period - now), signal);
  }
}
