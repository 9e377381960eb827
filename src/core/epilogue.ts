import type { Runtime } from './context.ts';

/** `thorough` asks for a fresh look even where nothing is owed. A check fails the run by itself. */
type Check = (thorough: boolean) => Promise<void>;

const pending = new WeakMap<Runtime, Check[]>();

/** Has a check run once the last fault has ended. */
export function atEnd(runtime: Runtime, check: Check): void {
  pending.set(runtime, [...(pending.get(runtime) ?? []), check]);
}

/** Runs the checks that have not been run yet. */
export async function runEpilogue(runtime: Runtime, thorough: boolean): Promise<void> {
  const checks = pending.get(runtime) ?? [];
  pending.delete(runtime);
  await Promise.all(checks.map((check) => check(thorough)));
}
