import { aborted } from '../core/clock.ts';
import { InputError, messageOf } from '../core/errors.ts';
import type { Random } from '../core/random.ts';
import { show } from '../core/validate.ts';
import type { Plan } from './config/plan.ts';
import { longWait } from './config/schema.ts';
import { arm, type Offer, offersOf, take } from './offers.ts';
import type { Choice, MessageView, Turn } from './schedulers.ts';
import type { Pending } from './system/queue.ts';
import type { World } from './system/world.ts';

/** Tells whether the message that is about to be delivered is to be slow. */
export type Slowing = (type: string, step: number) => boolean;

/**
 * Lets at most one message of an iteration wait for the nodes' timers: the first of a type that none has waited
 * for yet, and after those one at a seeded step, in one iteration of four. Each wait costs real time.
 */
export function slowing(waitedFor: Set<string>, random: Random, length: number): Slowing {
  const from = random.float() < 0.25 ? random.integer(1, length) : Infinity;
  let isSpent = false;
  return (type, step) => {
    if (isSpent || (waitedFor.has(type) && step < from)) return false;
    waitedFor.add(type);
    isSpent = true;
    return true;
  };
}

/** Takes steps as the scheduler picks them, until they run out or nothing is left to do. */
export async function schedule(
  world: World,
  plan: Plan,
  about: Pick<Turn, 'iteration' | 'length'>,
  isSlow: Slowing,
): Promise<void> {
  const { network, queue, cluster, scope } = world;
  const { steps, depth } = plan.search;
  const faults = arm(world, plan.faults);
  const memory = new Map<string, number>();
  // After a wait that brought nothing, only a step that can wake a node is worth another.
  let stirred = true;

  while (network.step < steps && !cluster.failure) {
    if (world.unstarted.length === 0) {
      const found: boolean | undefined = await world.until(
        () => queue.heads.some(world.isDeliverable),
        stirred ? plan.system.timeouts.idle : 0,
      );
      if (cluster.failure) return;
      if (!found && stirred && plan.system.timeouts.idle > 0) world.waited = plan.system.timeouts.idle;
      stirred = Boolean(found);
    }
    network.step++;
    const { heads } = queue;
    const offers = faults.flatMap((armed) => offersOf(world, armed, heads));
    const forced = offers.find(({ armed }) => armed.planned.always);
    const moves = forced ? new Map([faultMove(world, forced)]) : movesOf(world, heads, offers);
    const choices = [...moves.keys()];
    const turn = { ...about, step: network.step, depth, random: scope.random, memory };
    const choice =
      forced || choices.length === 0 ? choices[0] : await ask(plan, choices, turn, world.scope.signal);
    if (!choice) {
      network.step--;
      return;
    }
    const wait = longWait(plan.system);
    if (wait > 0 && choice.kind === 'deliver' && isSlow(choice.message.type, network.step))
      await world.wait(wait);
    if (cluster.failure) return;
    const { wakings } = world;
    await moves.get(choice)?.();
    stirred ||= world.wakings > wakings;
  }
}

type Move = [Choice, () => Promise<void>];

function movesOf(world: World, heads: Pending[], offers: Offer[]): Map<Choice, Move[1]> {
  const clients = world.unstarted;
  const deliverable = heads.filter(world.isDeliverable);
  const due = deliverable.filter(({ envelope }) => envelope.fate.dueStep < world.network.step);
  // Steps that nothing could fill are not waited for.
  const messages = due.length + clients.length > 0 ? due : deliverable;
  return new Map([
    ...messages.map(
      (pending): Move => [{ kind: 'deliver', message: viewOf(pending) }, () => world.deliver(pending)],
    ),
    ...clients.map((client): Move => [{ kind: 'client', client }, () => world.startClient(client)]),
    ...offers.map((offer) => faultMove(world, offer)),
  ]);
}

function faultMove(world: World, offer: Offer): Move {
  const { armed, does, pending } = offer;
  const message = pending && viewOf(pending);
  return [
    { kind: 'fault', entry: armed.entry, name: armed.name, do: does, message },
    () => take(world, offer),
  ];
}

function viewOf({ envelope: { from, to, type, fields } }: Pending): MessageView {
  return { from, to, type, fields };
}

async function ask(
  { scheduler }: Plan,
  choices: Choice[],
  turn: Turn,
  signal: AbortSignal,
): Promise<Choice | null> {
  let choice: Choice | null;
  try {
    const answer = scheduler([...choices], turn);
    // A user's may never return.
    choice =
      answer instanceof Promise ? await Promise.race([answer, aborted(signal).then(() => null)]) : answer;
  } catch (error) {
    signal.throwIfAborted();
    throw new InputError(`the scheduler failed at step ${turn.step}: ${messageOf(error)}`);
  }
  if (choice === null || choices.includes(choice)) return choice;
  throw new InputError(
    `at step ${turn.step} the scheduler must return one of its choices, or null to stop, but returned ${show(choice)}`,
  );
}
