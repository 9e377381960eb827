import type { Fault, Runtime } from '../core/context.ts';
import { formatDuration } from '../core/duration.ts';
import { isAbort, SkipError } from '../core/errors.ts';
import { makeFault, nameOf } from '../core/fault.ts';
import { Scope } from '../core/scope.ts';
import { type Health, requireRunnable } from './health.ts';
import { tryHealth, warmUp } from './try-health.ts';

export interface Wait {
  health: Health;
  name: string;
  /** Seconds for the whole wait, and for one try. */
  limit: number;
  timeout: number;
}

/** Seconds between tries, and so the precision of a time to recover. */
const PAUSE = 0.1;

export async function betweenHealth(scope: Scope, wait: Wait, fault: Fault): Promise<void> {
  requireRunnable(wait.health);
  await warmUp(wait.health);
  const problem = await awaitHealth(scope, wait);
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
    if (held) await awaitRecovery(scope, wait);
    throw error;
  }
  await awaitRecovery(scope, wait);
}

/**
 * Traces the time until health, or fails the run. Only the end of the run cuts it short: a fault that
 * `during` or `atMost` has ended must still be recovered from.
 */
export async function awaitRecovery({ runtime, path, clock }: Scope, wait: Wait): Promise<void> {
  const { name, limit, timeout, health } = wait;
  const began = clock.now();
  const ending = new AbortController();
  const watch = async (scope: Scope): Promise<void> => {
    while (!isEnding(runtime)) await scope.sleep(PAUSE);
    ending.abort();
  };
  await Scope.root(runtime, ending.signal, (root) => {
    watch(root).catch(() => {});
    return root.enter('recovery', recover, { path });
  });

  async function recover(scope: Scope): Promise<void> {
    const problem = await awaitHealth(scope, wait);
    if (problem === undefined) {
      const after = Math.round((clock.now() - began) * 1e4) / 1e4;
      scope.record({ type: 'recovered', probe: name, after });
      scope.log.info(`${name} is healthy ${formatDuration(after)} after the fault`);
      return;
    }
    scope.record({ type: 'unhealthy', probe: name, check: health.shareable, limit, timeout });
    runtime.fail(new Error(`${name} did not recover within ${formatDuration(limit)}: ${problem}`));
    ending.abort();
    scope.signal.throwIfAborted();
  }
}

/** Resolves to the last problem if the time runs out. */
async function awaitHealth(
  scope: Scope,
  { health, name, limit, timeout }: Wait,
): Promise<string | undefined> {
  const end = scope.clock.now() + limit;
  for (;;) {
    const problem = await tryHealth(scope, health, name, Math.min(timeout, limit));
    if (problem === undefined || scope.clock.now() >= end) return problem;
    await scope.sleep(PAUSE);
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
