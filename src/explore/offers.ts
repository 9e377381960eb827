import type { Fault } from '../core/context.ts';
import { isAbort, messageOf } from '../core/errors.ts';
import { blueprintOf, nameOf } from '../core/faults/fault.ts';
import { type Random, randomStream } from '../core/random.ts';
import { alter } from '../proxy/messages/alter.ts';
import type { Network } from '../proxy/messages/network.ts';
import { type Action, actsOnMessage, writeAction } from '../proxy/rules/actions.ts';
import { isBehaviour } from '../proxy/rules/behaviours.ts';
import { Message, type MessageSetting, NEEDS_MESSAGE } from '../proxy/rules/message.ts';
import { type Expansion, expand } from './config/generators.ts';
import type { PlannedFault } from './config/plan.ts';
import type { Pending } from './system/queue.ts';
import type { World } from './system/world.ts';

/** One of the faults that an entry has become in this iteration. */
export interface Armed {
  entry: number;
  planned: PlannedFault;
  chosen: Expansion;
  /** Tells it from the entry's others. */
  name: string;
  strikes: number;
}

export interface Offer {
  armed: Armed;
  pending?: Pending;
  /** What it would do, as a config writes it. */
  does: unknown[];
}

/** The metafaults that only choose among their parts, and so are safe to run in a trial. */
const CHOOSERS = new Set(['when', 'pick', 'maybe', 'sequence', 'all']);

/** Runs a fault to see what it would do. Behaviours are only noted, and what cannot be seen into is not called. */
class Trial extends Message {
  readonly opaque: string[] = [];

  override run(fault: Fault<this>): unknown {
    const blueprint = blueprintOf(fault);
    if (blueprint && (isBehaviour(fault) || CHOOSERS.has(blueprint.name))) return blueprint.body(this);
    // A user's function is a message's fault, and so is offered for each message.
    if (!blueprint) this.envelope;
    this.opaque.push(nameOf(fault));
    return undefined;
  }
}

export function arm(world: World, faults: readonly PlannedFault[]): Armed[] {
  return faults.flatMap((planned, entry) =>
    expand(planned.for, world.network.nodes.length, () => streamOf(world, `faults/${entry}`)).map(
      (chosen, index) => ({
        entry,
        planned,
        chosen,
        name: planned.for ? `${planned.name} #${index + 1}` : planned.name,
        strikes: 0,
      }),
    ),
  );
}

/** The ways in which a fault could strike now: once if it needs no message, or else on each that it fits. */
export function offersOf(world: World, armed: Armed, heads: readonly Pending[]): Offer[] {
  if (armed.strikes >= (armed.planned.times ?? Infinity)) return [];
  return (
    attempt(world, armed) ??
    heads
      .filter(
        ({ struck, identity }) => !struck.has(armed.entry) && armed.chosen.covers(identity.from, identity.to),
      )
      .flatMap((pending) => attempt(world, armed, pending) ?? [])
  );
}

export async function take(world: World, { armed, pending }: Offer): Promise<void> {
  const { name, fault } = armed.planned;
  armed.strikes++;
  pending?.struck.add(armed.entry);
  // One at a time, also under `all`, so that a replay can do the same.
  let striking: Promise<unknown> = Promise.resolve();
  const inTurn = (work: () => unknown): Promise<unknown> => {
    striking = striking.then(work).catch(failed);
    return striking;
  };
  const failed = (error: unknown): void => {
    if (!isAbort(error)) world.options.problem(`${name}: ${messageOf(error)}`, true);
  };
  const setting: MessageSetting = {
    ...common(world, armed, pending),
    perform: (action) =>
      inTurn(() => isAllowed([action], world.network, armed) && world.strike(name, action, pending)),
    onHost(part) {
      const builtin = blueprintOf(part)?.builtin as { name: string; parameters: unknown };
      return inTurn(() => world.strike(name, { kind: 'fault', ...builtin }, pending, part));
    },
  };
  try {
    await new Message(setting, pending?.envelope).run(fault);
  } catch (error) {
    failed(error);
  }
  await striking;
  world.scope.signal.throwIfAborted();
}

/** Undefined if the fault asks for a message and has none. */
function attempt(world: World, armed: Armed, pending?: Pending): Offer[] | undefined {
  const actions: Action[] = [];
  const setting: MessageSetting = {
    ...common(world, armed, pending),
    onHost() {},
    perform(action, envelope) {
      if (!actsOnMessage(action) || (envelope && alter(envelope, action, 0, 0))) actions.push(action);
    },
  };
  const trial = new Trial(setting, pending?.envelope.copy());
  try {
    trial.run(armed.planned.fault);
    const matters = trial.opaque.length > 0 || actions.some((action) => wouldChange(action, world.network));
    if (!matters || !isAllowed(actions, world.network, armed)) return [];
    return [{ armed, pending, does: [...actions.map(writeAction), ...trial.opaque] }];
  } catch (error) {
    if (error === NEEDS_MESSAGE) return undefined;
    world.options.problem(`${armed.planned.name}: ${messageOf(error)}`, true);
    return [];
  }
}

/** A trial and the strike that follows it draw the same numbers. */
function common(world: World, armed: Armed, pending?: Pending): Omit<MessageSetting, 'perform' | 'onHost'> {
  const { scope, network } = world;
  const occasion = pending ? `message#${pending.order}` : `step#${network.step}`;
  let random: Random | undefined;
  return {
    scope,
    network,
    chosen: armed.chosen,
    random: () => (random ??= streamOf(world, `faults/${armed.entry}/${armed.name}/${occasion}`)),
  };
}

function streamOf({ scope }: World, path: string): Random {
  return randomStream(scope.runtime.seed, `${scope.path}/${path}`);
}

function wouldChange(action: Action, network: Network): boolean {
  switch (action.kind) {
    case 'crash':
      return (action.nodes ?? []).some((node) => !network.crashed.has(node as number));
    case 'pause':
      return (action.nodes ?? []).some((node) => network.isUp(node as number));
    case 'isolate':
      return network.differsFrom(network.isolating(action.nodes ?? []));
    case 'partition':
      return network.differsFrom(network.splitting(action.sides ?? []));
    case 'heal':
      return network.isSplit || network.crashed.size + network.paused.size > 0;
    default:
      return true;
  }
}

/** Whether no more nodes would be down at any moment than the limit allows. */
function isAllowed(actions: Action[], network: Network, { planned }: Armed): boolean {
  const down = new Set<unknown>([...network.crashed, ...network.paused]);
  return actions.every((action) => {
    if (action.kind === 'heal') down.clear();
    if (action.kind !== 'crash' && action.kind !== 'pause' && action.kind !== 'restart') return true;
    const before = down.size;
    for (const node of action.nodes ?? []) down.add(node);
    const allowed = down.size === before || down.size <= (planned.maxDown ?? Infinity);
    if (action.kind === 'restart') for (const node of action.nodes ?? []) down.delete(node);
    return allowed;
  });
}
