import { messageOf } from '../core/errors.ts';
import { type Action, actionSchema, actsOnMessage } from '../proxy/rules/actions.ts';
import { describeMessage, describeStep, type Identity, messageOfStep, type Step } from './steps.ts';
import type { Pending } from './system/queue.ts';
import type { World } from './system/world.ts';

export interface Following {
  /** Whether the recorded nodes acted by themselves, so that a message is worth waiting for. */
  timers?: boolean;
  /** Seconds that passed after the last step. */
  waited?: number;
  /** For a schedule that has been cut, whose steps are not all expected to fit. */
  loosely?: boolean;
}

export interface Followed {
  /** The first step that could not be taken, and why. */
  divergence?: string;
  /** The first message that had its place in the schedule but other bytes. */
  changed?: string;
  taken: number;
  skipped: number;
}

/** Takes recorded steps, finding each message by its identity. A step that does not fit is left out. */
export async function follow(
  world: World,
  steps: readonly Step[],
  { timers, waited, loosely }: Following,
): Promise<Followed> {
  const { network, cluster } = world;
  const { timeouts } = world.options.subject.system;
  const followed: Followed = { taken: 0, skipped: 0 };
  /** The last fault's step and message, on which a list of behaviours goes on acting though it is dropped. */
  let struck: { step: number; pending?: Pending } | undefined;

  /** Gives what stood in the way, if anything did. */
  const take = async (step: Step): Promise<string | undefined> => {
    if (step.type === 'client') {
      if (!world.unstarted.includes(step.client)) return 'there is no such client left to start';
      if (step.waited) await world.wait(step.waited);
      network.step++;
      return void (await world.startClient(step.client));
    }
    const wanted = messageOfStep(step);
    const action: Action | undefined = step.type === 'fault' ? actionSchema.parse(step.do) : undefined;
    const exact = !loosely && !followed.divergence;
    const patience = exact ? Math.max(timeouts.idle, timeouts.step) : timers ? timeouts.idle : 0;
    const goesOn = step.type === 'fault' && struck?.step === step.step;
    const pending = goesOn
      ? struck?.pending
      : wanted && (await find(world, step, wanted, { patience, forcing: Boolean(timers) && !exact }));
    // A crash that a message set off can still happen without it.
    if (wanted && !pending && (exact || !action || actsOnMessage(action))) return whatIsThere(world);
    if (pending && step.type === 'deliver' && pending.digest !== step.digest)
      followed.changed ??= `step ${step.step}: ${describeMessage(pending.identity)}`;
    if (step.waited) await world.wait(step.waited);
    if (!goesOn) network.step++;
    struck = step.type === 'fault' ? { step: step.step, pending } : undefined;
    if (action && step.type === 'fault')
      return world.strike(step.name, action, pending).then(() => undefined, messageOf);
    return void (await world.deliver(pending as Pending));
  };

  for (const step of steps) {
    if (cluster.failure) break;
    const obstacle = await take(step);
    world.scope.signal.throwIfAborted();
    if (obstacle === undefined) followed.taken++;
    if (obstacle === undefined || cluster.failure) continue;
    followed.divergence ??= `step ${step.step}: cannot ${describeStep(step)}: ${obstacle}`;
    followed.skipped++;
  }
  if (waited && !cluster.failure) await world.wait(waited);
  return followed;
}

/** With `forcing`, messages that the trace does not know, such as more heartbeats, are delivered to get at it. */
async function find(
  world: World,
  step: Exclude<Step, { type: 'client' }>,
  wanted: Identity,
  { patience, forcing }: { patience: number; forcing: boolean },
): Promise<Pending | undefined> {
  const { clock } = world.scope;
  const end = clock.now() + patience;
  const onRoute = (): Pending[] =>
    world.queue.heads.filter(({ identity }) => identity.from === wanted.from && identity.to === wanted.to);
  const likeness = ({ identity, digest, copy }: Pending): number =>
    Number(digest === step.digest) * 4 + Number(identity.nth === wanted.nth) * 2 + Number(copy === step.copy);
  const best = (): Pending | undefined =>
    onRoute()
      .filter(
        (pending) =>
          pending.identity.type === wanted.type && (step.type === 'fault' || world.isDeliverable(pending)),
      )
      .filter((pending) => forcing || likeness(pending) > 1)
      .sort((a, b) => likeness(b) - likeness(a))[0];
  for (;;) {
    const found = await world.until(
      () => best() ?? (forcing ? onRoute().find(world.isDeliverable) : undefined),
      end - clock.now(),
    );
    if (!found || found === best()) return found;
    if (clock.now() > end) return undefined;
    world.network.step++;
    await world.deliver(found);
  }
}

function whatIsThere({ queue: { heads } }: World): string {
  if (heads.length === 0) return 'no message is waiting';
  const some = heads.slice(0, 5).map(({ identity }) => describeMessage(identity));
  return `waiting instead: ${some.join(', ')}${heads.length > 5 ? ` and ${heads.length - 5} more` : ''}`;
}
