import { AsyncLocalStorage } from 'node:async_hooks';
import type { Condition, Context, Fault } from '../context.ts';
import { InputError } from '../errors.ts';
import type { Scope } from '../scope.ts';
import { parsed, validate } from '../validate.ts';

/** What a fault takes when it is called bare, in place of a context. */
export interface CallOptions {
  /** Ends the fault. The call then rejects with an `AbortError`, once all is undone. */
  signal?: AbortSignal;
  /** Keeps a context of another kind from passing for these options. */
  scope?: never;
}

/** A fault that gremlins made. It also works when called bare: `await fault()`. */
export type MadeFault<C extends Context = Context, Result = unknown> = (ctx?: C | CallOptions) => Result;

/** What gremlins knows about a fault or trigger that it made. A user's own function has none. */
export interface Blueprint<C extends Context = Context> {
  name: string;
  body(ctx: C): unknown;
  /** Marks a fault that acts on the world, and so always gets a scope and a place in the trace. */
  builtin?: { name: string; parameters: unknown; recall?: string };
  /** The faults that it may run, for a dry run. */
  parts?: readonly { fault: Fault<never>; note?: string }[];
  /** Set if all that it does is to run `fault` when `condition` holds. */
  guarded?: { condition: Condition<C>; fault: Fault<C> };
  /** What it would do, changing nothing. Throws when it could not work. */
  plan?(scope: Scope): string[] | Promise<string[]>;
}

/** The scope of the user's function that is running, which a bare call joins. */
export const ambient = new AsyncLocalStorage<Scope>();

const blueprints = new WeakMap<object, Blueprint<never>>();
const exported = new WeakMap<object, { module: string; name: string }>();
let runBare: (fault: Fault, signal?: AbortSignal) => Promise<unknown>;

export function makeFault<C extends Context>(blueprint: Blueprint<C>): MadeFault<C> {
  const fault: MadeFault<C> = (ctx) => {
    if ((ctx as C | undefined)?.scope) return (ctx as Context).run(fault as Fault);
    // A bare fault may be handed to `setTimeout` or `map`, so anything but its signal is passed over.
    const signal = validate(`${nameOf(fault)}: signal`, signalSchema.optional(), ctx?.signal);
    return ambient.getStore()?.run(fault as Fault, { signal }) ?? runBare(fault as Fault, signal);
  };
  // Without this, `await faults.pauseDaemons(...)` would inject nothing and pass.
  Object.defineProperty(fault, 'then', {
    value: (_resolve: unknown, reject: (error: Error) => void) => reject(notCalled(fault)),
  });
  return withBlueprint(fault, blueprint);
}

export function withBlueprint<Made extends object>(made: Made, blueprint: Blueprint<never>): Made {
  blueprints.set(made, blueprint);
  return made;
}

export function blueprintOf<C extends Context>(fault: Fault<C>): Blueprint<C> | undefined {
  return blueprints.get(fault) as Blueprint<C> | undefined;
}

/** Gives a fault the name under which a module first exports it. */
export function nameExport(fault: object, module: string, name: string): void {
  if (!exported.has(fault)) exported.set(fault, { module, name });
}

export function nameOf(fault: Fault<never>): string {
  return exported.get(fault)?.name ?? blueprints.get(fault)?.name ?? (fault.name || 'function');
}

export function exportOf(fault: Fault<never>): string | undefined {
  const origin = exported.get(fault);
  return origin && `${origin.module}.${origin.name}`;
}

/** The core does no I/O, so the package's entry point says how a fault outside any scope gets one. */
export function runBareFaultsWith(run: typeof runBare): void {
  runBare = run;
}

export function notCalled(fault: Fault<never>): InputError {
  return new InputError(
    `the fault ${nameOf(fault)} was returned or awaited without being called, so it did nothing. Call it: await fault()`,
  );
}

export const faultSchema = parsed<Fault<never>, Fault<never>>(
  'a fault: a function, such as faults.pauseDaemons(...), that has not been called yet',
  (value) => (typeof value === 'function' && !('definition' in value) ? (value as Fault<never>) : undefined),
);

export const signalSchema = parsed<AbortSignal, AbortSignal>('an AbortSignal', (value) =>
  typeof (value as AbortSignal | null)?.aborted === 'boolean' ? (value as AbortSignal) : undefined,
);
