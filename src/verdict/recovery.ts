import type { Fault, Runtime } from '../core/context.ts';
import { formatDuration } from '../core/duration.ts';
import { isAbort, SkipError } from '../core/errors.ts';
import { makeFault, nameOf } from '../core/fault.ts';
import { Scope } from '../core/scope.ts';
import { requireRunnable } from './health.ts';
import { type HealthLimits, HealthMonitor, PAUSE } from './monitor.ts';
import { warmUp } from './try-health.ts';

const monitors = new WeakMap<Runtime, WeakMap<HealthLimits, HealthMonitor>>();

/** `isStanding` is false for a check that a user's function made as it ran, which may mean nothing later. */
export async function betweenHealth(
  scope: Scope,
  wait: HealthLimits,
  fault: Fault,
  isStanding: boolean,
): Promise<void> {
  const { runtime } = scope;
  requireRunnable(wait.health);
  await warmUp(wait.health);
  const known = monitors.get(runtime) ?? new WeakMap();
  const monitor: HealthMonitor = known.get(wait) ?? new HealthMonitor(runtime, wait, isStanding);
  monitors.set(runtime, known.set(wait, monitor));

  const problem = await monitor.awaitHealth(scope, wait.limit);
  if (problem !== undefined) {
    const reason = `${wait.name} was not healthy within ${formatDuration(wait.limit)}, so no fault was run: ${problem}`;
    // Traced as the skip of a built-in, so that it is counted, is logged once, and is not replayed.
    const builtin = { name: 'whenHealthy', parameters: {} };
    await scope.run(
      makeFault({ name: nameOf(fault), builtin, body: () => Promise.reject(new SkipError(reason)) }),
    );
  }

  let held = false;
  const onHold = (lasting: boolean): void => {
    held = true;
    scope.tookHold(lasting);
  };
  try {
    await scope.run(fault, { onHold });
  } catch (error) {
    if (held) await awaitRecovery(scope, wait, monitor);
    throw error;
  }
  await awaitRecovery(scope, wait, monitor);
}

/**
 * Traces the time until health, or fails the run. Only the end of the run cuts it short: a fault that
 * `during` or `atMost` has ended must still be recovered from.
 */
export async function awaitRecovery(
  { runtime, path, clock }: Scope,
  wait: HealthLimits,
  monitor = new HealthMonitor(runtime, wait),
): Promise<void> {
  const { name, limit } = wait;
  const began = clock.now();
  const ending = new AbortController();
  const watch = async (scope: Scope): Promise<void> => {
    while (!isEnding(runtime)) await scope.sleep(PAUSE);
    ending.abort();
  };
  monitor.isOwed = true;
  await Scope.root(runtime, ending.signal, (root) => {
    watch(root).catch(() => {});
    return root.enter('recovery', recover, { path });
  });

  async function recover(scope: Scope): Promise<void> {
    if ((await monitor.awaitHealth(scope, limit)) === undefined) {
      monitor.isOwed = false;
      const after = Math.round((clock.now() - began) * 1e4) / 1e4;
      scope.record({ type: 'recovered', probe: name, after });
      scope.log.info(`${name} is healthy ${formatDuration(after)} after the fault`);
      return;
    }
    monitor.fail(path, `did not recover within ${formatDuration(limit)}`);
    ending.abort();
    scope.signal.throwIfAborted();
  }
}

function isEnding(runtime: Runtime): boolean {
  try {
    runtime.admit();
    return false;
  } catch (error) {
    return isAbort(error);
  }
}
