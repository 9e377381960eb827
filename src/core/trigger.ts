import type { Context, Fault, Profile, RunOptions, Trigger } from './context.ts';
import { isAbort, messageOf } from './errors.ts';
import { type Blueprint, blueprintOf, withBlueprint } from './fault.ts';
import { together } from './metafaults.ts';
import { isTraced, type Scope } from './scope.ts';
import { callUserCode } from './user-code.ts';

const triggers = new WeakSet<object>();

/** A trigger that a dry run can look inside. */
export function makeTrigger(blueprint: Blueprint & { body: Trigger }): Trigger {
  const trigger: Trigger = (ctx) => blueprint.body(ctx) as Promise<void>;
  triggers.add(trigger);
  return withBlueprint(trigger, blueprint);
}

export function isTrigger(value: unknown): boolean {
  return triggers.has(value as object);
}

/** Runs a fault for a trigger. A failure is logged, and the profile goes on. */
export async function fire(ctx: Context, fault: Fault, options?: RunOptions): Promise<void> {
  try {
    await ctx.scope.run(fault, options);
  } catch (error) {
    if (!isAbort(error) && !isTraced(error)) ctx.log.error(messageOf(error));
  }
}

/** Runs every trigger until the scope aborts or all have returned. One that throws ends the others. */
export function runProfile(root: Scope, profile: Profile): Promise<void> {
  const others = new AbortController();
  const start = (scope: Scope, trigger: Trigger, index: number): Promise<unknown> =>
    scope.enter(
      String(index),
      (inner) => (blueprintOf(trigger) ? trigger(inner) : callUserCode(inner, trigger)),
      {
        signal: others.signal,
      },
    );
  return root.enter('profile', (scope) =>
    together(
      profile.map((trigger, index) => start(scope, trigger, index)),
      () => others.abort(),
    ),
  );
}
