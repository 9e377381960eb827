import { aborted } from '../clock.ts';
import type { Context, Fault, Profile, RunOptions, Runtime, Trigger } from '../context.ts';
import { isAbort, messageOf, SkipError } from '../errors.ts';
import type { EventBody } from '../events.ts';
import { isTraced, type Scope } from '../scope.ts';
import { type Blueprint, blueprintOf, withBlueprint } from './fault.ts';
import { sharedController, together } from './metafaults.ts';
import { callUserCode } from './user-code.ts';

const triggers = new WeakMap<object, { inPath?: boolean }>();
const fired = new WeakMap<Runtime, Map<() => void, Promise<unknown>>>();

/** A trigger that a dry run can look inside. One that is `inPath`, as a proxy is, outlasts the last health checks. */
export function makeTrigger(blueprint: Blueprint & { body: Trigger; inPath?: boolean }): Trigger {
  const trigger: Trigger = (ctx) => blueprint.body(ctx) as Promise<void>;
  triggers.set(trigger, blueprint);
  return withBlueprint(trigger, blueprint);
}

export function isTrigger(value: unknown): boolean {
  return triggers.has(value as object);
}

/** Runs a fault for a trigger. A failure is logged, and the profile goes on. */
export async function fire(ctx: Context, fault: Fault, options: RunOptions = {}): Promise<void> {
  const { runtime } = ctx.scope;
  const inFlight = fired.get(runtime) ?? new Map();
  fired.set(runtime, inFlight);
  const controller = new AbortController();
  const end = (): void => controller.abort();
  if (options.signal?.aborted) end();
  options.signal?.addEventListener('abort', end);
  try {
    const running = ctx.scope.run(fault, { ...options, signal: controller.signal });
    inFlight.set(end, running);
    await running;
  } catch (error) {
    if (isAbort(error) || isTraced(error)) return;
    ctx.record(missedBy(error));
  } finally {
    inFlight.delete(end);
    options.signal?.removeEventListener('abort', end);
  }
}

/** The event for an error that came before any fault began, as from a condition or for want of a slot. */
export function missedBy(error: unknown): Extract<EventBody, { type: 'skip' }> {
  return { type: 'skip', reason: messageOf(error), failed: error instanceof SkipError ? undefined : true };
}

/** Ends the faults that triggers have in flight, and waits until they are undone. The triggers go on. */
export async function endFired(runtime: Runtime): Promise<void> {
  const inFlight = [...(fired.get(runtime) ?? [])];
  for (const [end] of inFlight) end();
  await Promise.allSettled(inFlight.map(([, running]) => running));
}

/** Runs every trigger until the scope aborts or all have returned. One that throws ends the others. */
export function runTriggers(scope: Scope, profile: Profile): Promise<void> {
  const others = sharedController();
  const start = (trigger: Trigger, index: number): Promise<unknown> => {
    const body = (inner: Scope): unknown =>
      blueprintOf(trigger) ? trigger(inner) : callUserCode(inner, trigger);
    if (!triggers.get(trigger)?.inPath) return scope.enter(String(index), body, { signal: others.signal });
    const running = scope.enter(String(index), body, { shielded: true });
    return Promise.race([running, aborted(scope.signal), aborted(others.signal)]);
  };
  return together(profile.map(start), () => others.abort());
}

/** A run's triggers, and then its last health checks. */
export function runProfile(root: Scope, profile: Profile): Promise<void> {
  return root.enter('profile', async (scope) => {
    try {
      await runTriggers(scope, profile);
    } catch (error) {
      if (!isAbort(error) || !scope.signal.aborted) throw error;
    }
    await runEpilogue(root.runtime, true);
    scope.signal.throwIfAborted();
  });
}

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
