import { setMaxListeners } from 'node:events';
import * as z from 'zod';
import type { Condition, Context, Fault, RunOptions } from '../context.ts';
import { InputError, isAbort, UndoError } from '../errors.ts';
import { parsed, refuseExtra, SEVERAL_FAULTS, validate } from '../validate.ts';
import { conditionSchema, holds } from './conditions.ts';
import { faultSchema, type MadeFault, makeFault, nameOf } from './fault.ts';

// None of these is an async function: on a message, they stay synchronous when their faults are.

const weight = parsed('a weight of 0 or more', (value) =>
  typeof value === 'number' && value >= 0 && value < 1e100 ? value : undefined,
);
const likelihood = parsed('a likelihood from 0 to 1', (value) =>
  typeof value === 'number' && value >= 0 && value <= 1 ? value : undefined,
);

/** Runs one of the faults, by weight. @example metafaults.pickFault([[5, kill], [10, pause]]) */
export function pickFault<C extends Context = Context>(
  choices: readonly (readonly [weight: number, fault: Fault<C>])[],
  ...extra: never[]
): MadeFault<C> {
  refuseExtra('metafaults.pickFault', extra);
  const pair = z.tuple([weight, faultSchema], 'expected a pair: [weight, fault]');
  validate('metafaults.pickFault', z.array(pair, 'expected a list of [weight, fault] pairs'), choices);
  const possible = choices.filter(([share]) => share > 0);
  const total = possible.reduce((sum, [share]) => sum + share, 0);
  const last = possible.at(-1);
  if (!last) {
    const given = choices.length > 0 ? 'only weights of 0' : 'an empty list';
    throw new InputError(`metafaults.pickFault: expected at least one weight above 0, got ${given}`);
  }
  return makeFault({
    name: 'pick',
    parts: possible.map(([share, fault]) => ({ fault, note: percent(share / total) })),
    body(ctx: C) {
      let draw = ctx.random.float() * total;
      const [, fault] =
        possible.find(([share]) => {
          draw -= share;
          return draw < 0;
        }) ?? last;
      return decide(ctx, fault);
    },
  });
}

/** Runs the fault with likelihood `p`. @example metafaults.maybeFault(0.3, kill) */
export function maybeFault<C extends Context = Context>(
  p: number,
  fault: Fault<C>,
  ...extra: never[]
): MadeFault<C> {
  refuseExtra('metafaults.maybeFault', extra, SEVERAL_FAULTS);
  validate('metafaults.maybeFault', z.object({ p: likelihood, fault: faultSchema }), { p, fault });
  return makeFault({
    name: 'maybe',
    parts: [{ fault, note: percent(p) }],
    body: (ctx: C) => decide(ctx, ctx.random.float() < p ? fault : undefined),
  });
}

/** Runs the fault if the condition holds. @example metafaults.when(() => isBusy, kill) */
export function when<C extends Context = Context>(
  condition: Condition<C>,
  fault: Fault<C>,
  ...extra: never[]
): MadeFault<C> {
  refuseExtra('metafaults.when', extra, SEVERAL_FAULTS);
  validate('metafaults.when', z.object({ condition: conditionSchema, fault: faultSchema }), {
    condition,
    fault,
  });
  return makeFault({
    name: 'when',
    parts: [{ fault, note: 'if its condition holds' }],
    guarded: { condition, fault },
    body: (ctx: C) => decide(ctx, holds(condition, ctx) ? fault : undefined),
  });
}

/** Runs the faults in turn, until one fails. @example metafaults.sequence(pause, kill) */
export function sequence<C extends Context = Context>(...faults: Fault<C>[]): MadeFault<C> {
  validateList('metafaults.sequence', faults);
  const runFrom = (ctx: C, first: number): unknown => {
    for (let index = first; index < faults.length; index++) {
      const running = ctx.run(faults[index] as Fault<C>);
      if (running instanceof Promise) return running.then(() => runFrom(ctx, index + 1));
    }
    return undefined;
  };
  return makeFault({
    name: 'sequence',
    parts: faults.map((fault) => ({ fault })),
    body: (ctx: C) => runFrom(ctx, 0),
  });
}

/**
 * Runs the faults at once. If one fails, the others are ended. It has taken hold when all have.
 * @example metafaults.all(pause, cut)
 */
export function all<C extends Context = Context>(...faults: Fault<C>[]): MadeFault<C> {
  validateList('metafaults.all', faults);
  return makeFault({
    name: 'all',
    parts: faults.map((fault) => ({ fault })),
    body(ctx: C) {
      const waiting = new Set(faults.keys());
      const holding: boolean[] = [];
      const arrive = (index: number): void => {
        if (waiting.delete(index) && waiting.size === 0 && holding.length > 0)
          ctx.tookHold(holding.every(Boolean));
      };
      const others = sharedController();
      const running: Promise<void>[] = [];
      for (const [index, fault] of faults.entries()) {
        const onHold = (lasting: boolean): void => {
          holding.push(lasting);
          arrive(index);
        };
        const result = ctx.run(fault, { onHold, signal: others.signal });
        if (result instanceof Promise) running.push(result.then(() => arrive(index)));
        else arrive(index);
      }
      return running.length > 0 ? together(running, () => others.abort()) : undefined;
    },
  });
}

/** Starts work on each item at once. If one fails, the others are ended. `ctx` has taken hold when all have. */
export function onEach<Item>(
  ctx: Context,
  items: readonly Item[],
  start: (item: Item, options: Pick<RunOptions, 'signal' | 'onHold'>) => Promise<unknown>,
): Promise<void> {
  const others = sharedController();
  const waiting = new Set(items);
  const run = (item: Item): Promise<unknown> =>
    start(item, {
      signal: others.signal,
      onHold(lasting) {
        if (waiting.delete(item) && waiting.size === 0) ctx.tookHold(lasting);
      },
    });
  return together(items.map(run), () => others.abort());
}

/** For a signal that any number of faults listen to. */
export function sharedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Waits for all, calls `endOthers` when one fails, and rejects with the failure that matters most. */
export async function together(running: Promise<unknown>[], endOthers: () => void): Promise<void> {
  const errors: unknown[] = [];
  const keep = (error: unknown): void => {
    errors.push(error);
    endOthers();
  };
  await Promise.all(running.map((promise) => promise.catch(keep)));
  if (errors.length === 0) return;
  throw (
    errors.find((error) => error instanceof UndoError) ?? errors.find((error) => !isAbort(error)) ?? errors[0]
  );
}

function decide<C extends Context>(ctx: C, fault: Fault<C> | undefined): unknown {
  ctx.record({ type: 'decision', choice: fault ? nameOf(fault) : null });
  return fault && ctx.run(fault);
}

function validateList(where: string, faults: unknown[]): void {
  validate(where, z.array(faultSchema).min(1, 'expected at least one fault'), faults);
}

function percent(share: number): string {
  return `${Number((share * 100).toFixed(1))}% of the time`;
}
