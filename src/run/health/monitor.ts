import type { Runtime } from '../../core/context.ts';
import { drawFrom, formatDuration, type Range } from '../../core/duration.ts';
import { isAbort } from '../../core/errors.ts';
import { atEnd } from '../../core/faults/trigger.ts';
import { Scope } from '../../core/scope.ts';
import { type Health, requireRunnable } from './health.ts';
import { tryHealth, warmUp } from './try-health.ts';

/** One health check, with its limits in seconds. */
export interface HealthLimits {
  health: Health;
  name: string;
  /** For how long it may fail. Infinite for a probe that is only traced. */
  limit: number;
  /** For one try. */
  timeout: number;
  /** Set for a probe. */
  period?: number;
}

/** Seconds between tries, and so the precision of a time to recover. */
export const PAUSE = 0.1;
/** Seconds that a probe with no limit is waited for at the end of a run. */
const UNLIMITED_WAIT = 30;

/** What one run has seen of one health check. A run passes only if the last word is health. */
export class HealthMonitor {
  /** When the first try of the present outage began. */
  failingSince: number | undefined;
  /** A fault has run since the system was last seen healthy. */
  isOwed = false;
  readonly #runtime: Runtime;
  readonly #limits: HealthLimits;
  #problem: string | undefined;
  #hasPassed = false;

  constructor(runtime: Runtime, limits: HealthLimits, hasLastWord = true) {
    this.#runtime = runtime;
    this.#limits = limits;
    if (hasLastWord) atEnd(runtime, (thorough) => this.#lastWord(thorough));
  }

  /** Resolves to what is wrong, or to undefined for health. */
  async try(scope: Scope, timeout: number): Promise<string | undefined> {
    const began = scope.clock.now();
    this.#problem = await tryHealth(scope, this.#limits.health, this.#limits.name, timeout);
    this.failingSince = this.#problem === undefined ? undefined : (this.failingSince ?? began);
    this.#hasPassed ||= this.#problem === undefined;
    return this.#problem;
  }

  /** Tries until there is health, and resolves to the last problem if the time runs out first. */
  async awaitHealth(scope: Scope, seconds: number): Promise<string | undefined> {
    const { timeout, limit } = this.#limits;
    const end = scope.clock.now() + seconds;
    for (;;) {
      const problem = await this.try(scope, Math.min(timeout, limit || timeout));
      if (problem === undefined || scope.clock.now() >= end) return problem;
      await scope.sleep(PAUSE);
    }
  }

  /** Fails the run. `what` follows the check's name. */
  fail(path: string, what: string): void {
    const { health, name, limit, timeout, period } = this.#limits;
    const { shareable: check, recall } = health;
    const seconds = Number.isFinite(limit) ? limit : UNLIMITED_WAIT;
    this.#runtime.record(path, {
      type: 'unhealthy',
      probe: name,
      check,
      recall,
      limit: seconds,
      timeout,
      period,
    });
    this.#runtime.fail(new Error(`${period === undefined ? '' : 'probe '}${name} ${what}: ${this.#problem}`));
  }

  async #lastWord(thorough: boolean): Promise<void> {
    const runtime = this.#runtime;
    const { name, limit, period } = this.#limits;
    if (runtime.failure) return;
    const down = runtime.clock.now() - (this.failingSince ?? Infinity);
    if (period !== undefined && !this.#hasPassed && this.#problem !== undefined)
      return this.fail('', 'never passed');
    const lasted = (): string => formatDuration(runtime.clock.now() - (this.failingSince as number));
    // Whoever stops a run may have stopped the system too, and does not want to wait.
    if (runtime.interruption.aborted) {
      if (period === undefined && down > limit) this.fail('', `has been down for ${lasted()}`);
      return;
    }
    if (!thorough && !this.isOwed) return;
    const doubt = (reason: string): void => runtime.record('', { type: 'inconclusive', reason });
    if (period !== undefined && !this.#hasPassed) return doubt(`probe ${name} never answered`);
    const left = Number.isFinite(limit) ? limit - (this.isOwed ? 0 : Math.max(0, down)) : UNLIMITED_WAIT;
    if (down > 0 && left > 0)
      runtime.record('', {
        type: 'log',
        level: 'info',
        message: `waiting up to ${formatDuration(left)} for ${name}`,
      });
    try {
      const problem = await Scope.root(runtime, runtime.interruption, (root) => this.awaitHealth(root, left));
      if (problem === undefined) return;
      if (Number.isFinite(limit))
        this.fail('', `was down at the end of the run, and still is after ${lasted()}`);
      else doubt(`probe ${name} has been failing for ${lasted()}, and has no failAfter: ${problem}`);
    } catch (error) {
      if (!isAbort(error)) throw error;
    }
  }
}

/** Seconds that a try gets when it begins just before the limit, so that a healthy answer has time to come. */
const SHORTEST_TRY = 0.25;

/** Tries a check every period, until the scope ends or the check has failed for longer than its limit. */
export async function probe(
  scope: Scope,
  limits: HealthLimits & { period: number },
  every: Range = [limits.period, limits.period],
): Promise<void> {
  const { clock, signal, log } = scope;
  const { health, name, limit, timeout } = limits;
  requireRunnable(health);
  warmUp(health);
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
    await clock.sleep(Math.max(0, began + drawFrom(every, scope) - now), signal);
  }
}
