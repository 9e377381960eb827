import type { Effect, Plan, PrepareContext } from '../core/effect.ts';

type Traits = Pick<Effect, 'kind' | 'namespaces' | 'survivesReboot'>;
type Steps<State, Notes extends object> = Pick<
  Effect<never, State, Notes>,
  'apply' | 'verify' | 'inspect' | 'watch' | 'revert'
>;

/** A module with an effect's steps. */
interface Mechanism<Order, State, Notes extends object> extends Steps<State, Notes> {
  prepare(order: Order, ctx: PrepareContext<State, Notes>): Plan<State> | Promise<Plan<State>>;
}

/** An effect whose mechanism is loaded on first use, since every start loads every fault. */
export function lazyEffect<Order, State, Notes extends object>(
  traits: Traits,
  load: () => Promise<Mechanism<Order, State, Notes>>,
): Effect<Order, State, Notes> {
  return {
    ...traits,
    prepare: async (order, ctx) => (await load()).prepare(order, ctx),
    apply: async (state, ctx) => (await load()).apply(state, ctx),
    verify: async (state, ctx) => (await load()).verify(state, ctx),
    inspect: async (state, ctx) => (await load()).inspect?.(state, ctx),
    watch: async (state, ctx) => (await load()).watch?.(state, ctx) ?? new Promise(() => {}),
    revert: async (state, ctx) => (await load()).revert(state, ctx),
  };
}

/** An effect that several faults share, each turning its own parameters into the order that it takes. */
export function ordering<Parameters, Order, State, Notes extends object>(
  effect: Effect<Order, State, Notes>,
  toOrder: (parameters: Parameters, ctx: PrepareContext<State, Notes>) => Order | Promise<Order>,
): Effect<Parameters, State, Notes> {
  return {
    ...effect,
    prepare: async (parameters, ctx) => effect.prepare(await toOrder(parameters, ctx), ctx),
  };
}
