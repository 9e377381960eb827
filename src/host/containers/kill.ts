import { constants } from 'node:os';
import { poll, systemClock } from '../../core/clock.ts';
import { formatDuration } from '../../core/duration.ts';
import { SkipError } from '../../core/errors.ts';
import type { Effect, EffectContext } from '../../core/faults/effect.ts';
import type { ContainerRef } from '../../core/node.ts';
import { describeKill, type KillOrder } from '../daemons/kill.ts';
import { signalName } from '../daemons/signals.ts';
import { judgeEarlyReturn } from '../daemons/successors.ts';
import { type Identity, linkOf, listProcesses, readProcFile, sendSignal } from '../proc.ts';
import {
  deathOf,
  type Inspection,
  inspectContainer,
  isUp,
  listContainers,
  refTo,
  stateOf,
} from './container.ts';
import { type HoldDown, planHoldDown, releaseContainer, signalContainer, stopSignalOf } from './hold-down.ts';
import { startContainer } from './start.ts';
import type { Whole } from './support.ts';

/** `members` are the processes that a shell in the container would not pass the signal on to. */
export type ContainerKill = KillOrder & Whole & { members?: Identity[] };

interface State extends Omit<KillOrder, 'targets'>, HoldDown {
  container: ContainerRef;
  /** Of its first process, as the engine sees it. */
  pid: number;
  members: Identity[];
  /** Its health check failed beforehand, and so is not waited for. */
  wasUnhealthy: boolean;
  grace: number;
  startTimeout: number;
}

interface Notes {
  /** On the monotonic clock. */
  signalledAt: number;
  /** The engine has answered, so no request is still on its way. */
  answered: boolean;
}

type Context = EffectContext<State, Notes>;

const { SIGKILL } = constants.signals;

/** Kills a whole container, through the engine. Its undo is the start. */
export const killContainer: Effect<ContainerKill, State, Notes> = {
  kind: 'kill-container',
  namespaces: [],
  survivesReboot: true,

  async prepare({ container, targets: [target = {}], members = [], signal: given, restartAfter, insist }) {
    const { name, id, engine } = container;
    if (target.start || target.restart)
      throw new Error(`the engine starts the container ${name} again. Leave out start and restart`);
    const found = await inspectContainer(container);
    if (!found || !isUp(found.State.Status)) throw new SkipError(`the container ${name} is not running`);
    refuseAutoRemove(name, found);
    await refuseDependants(container, found.State.Pid);
    const signal = insist ? stopSignalOf(found) : given;
    const permanent = restartAfter === undefined;
    return {
      state: {
        ...{ container: refTo(container), pid: found.State.Pid, members, signal, restartAfter, insist },
        ...planHoldDown(container, found, signal),
        // After a pause, Docker calls it unhealthy until the next probe, though none has failed.
        wasUnhealthy: found.State.Health?.Status === 'unhealthy' && found.State.Health.FailingStreak !== 0,
        grace: target.grace ?? 10,
        startTimeout: target.startTimeout ?? 60,
      },
      summary: describeKill({ signal, insist }, `the container ${name}`),
      hits: [{ label: name }],
      node: name,
      details: [permanent ? `${name} stays stopped` : `the engine at ${engine} starts ${name} again`],
      duration: restartAfter ?? 0,
      exclusive: [`the life of the container ${name} (${id.slice(0, 12)})`],
      permanent,
    };
  },

  async apply(state, ctx) {
    const { container, pid, members, signal, grace } = state;
    ctx.note({ signalledAt: systemClock.now() });
    ctx.announce([deathOf(container, pid)]);
    await signalContainer(container, signal, state, grace).finally(() => ctx.note({ answered: true }));
    for (const member of signal === SIGKILL ? [] : members) sendSignal(member, signal);
  },

  async verify(state, ctx) {
    const { container, signal, grace, insist } = state;
    if (await awaitExit(state, grace, ctx.signal)) return;
    if (insist) return end(state);
    throw new Error(
      `the container ${container.name} survived ${signalName(signal)} for ${formatDuration(grace)}. ` +
        "Its first process ignores a signal that it has no handler for. Use SIGKILL, or raise the target's grace",
    );
  },

  async watch({ container, restartAfter = 0 }, ctx) {
    for (;;) {
      await systemClock.sleep(Math.max(0.05, Math.min(1, restartAfter / 4)), ctx.signal);
      const state = await stateOf(container);
      const down = systemClock.now() - (ctx.notes.signalledAt as number);
      if (isUp(state))
        return judgeEarlyReturn(`the container ${container.name}`, down, restartAfter, ctx.log);
    }
  },

  revert,
};

export function refuseAutoRemove(name: string, { HostConfig }: Pick<Inspection, 'HostConfig'>): void {
  if (HostConfig.AutoRemove)
    throw new Error(
      `the container ${name} would be deleted when it exits, so it was left alone. Run it without --rm`,
    );
}

async function revert(state: State, ctx: Context): Promise<{ downtime: number } | undefined> {
  const { container, signal, restartAfter, grace, startTimeout, wasUnhealthy } = state;
  const { signalledAt, answered } = ctx.notes;
  if (signalledAt === undefined) return undefined;
  const elapsed = (): number => Math.max(0, systemClock.now() - signalledAt);
  const isCertain = answered && signal !== SIGKILL;
  // A survivor may yet exit, and the engine has disarmed its policy. Only a new start leaves it as it was.
  const hasSurvived = !(await awaitExit(state, isCertain ? grace - elapsed() : Math.min(1, grace)));
  if (hasSurvived) await end(state);
  await releaseContainer(container, state);
  if (restartAfter === undefined && !hasSurvived) return undefined;
  if (await startContainer(container, startTimeout, !wasUnhealthy))
    return { downtime: Math.round(elapsed() * 100) / 100 };
  ctx.log.warn(`the container ${container.name} was removed, so there is nothing to start`);
  return undefined;
}

async function end(state: State): Promise<void> {
  await signalContainer(state.container, SIGKILL);
  if (!(await awaitExit(state, 30)))
    throw new Error(`the container ${state.container.name} survived SIGKILL`);
}

function awaitExit(
  { container, pid }: State,
  seconds: number,
  signal?: AbortSignal,
): Promise<boolean | undefined> {
  return poll(async () => (await inspectContainer(container))?.State.Pid !== pid, seconds, signal);
}

/**
 * A container that has joined another's network keeps the old one, which is dead, when that other starts again. One
 * that has joined its processes dies with it, and the engine cannot start it meanwhile.
 */
async function refuseDependants(container: ContainerRef, pid: number): Promise<void> {
  const { engine, id, name } = container;
  const others = (await listContainers(engine)).filter((each) => isUp(each.state) && each.id !== id);
  const dependant = others.find(({ networkOf }) => networkOf === id || networkOf === name);
  if (dependant)
    throw new Error(
      `the container ${dependant.name} uses the network of ${name}, and would be left without one. Pause ${name} instead`,
    );
  for (const other of mayShareProcesses(container, pid) ? others : []) {
    const owner = (await inspectContainer(other))?.HostConfig.PidMode?.match(/^container:(.*)/)?.[1];
    if (owner === id || owner === name)
      throw new Error(
        `the container ${other.name} lives among the processes of ${name}, and would die with it. Pause ${name} instead`,
      );
  }
}

/** The engine's list does not tell, so this spares a call for each container where /proc shows that none does. */
function mayShareProcesses({ id }: ContainerRef, pid: number): boolean {
  const namespace = linkOf(pid, 'ns/pid');
  const isOwn = (member: number): boolean => readProcFile(member, 'cgroup').includes(id);
  if (namespace === undefined || !isOwn(pid)) return true;
  return listProcesses().some((each) => linkOf(each.pid, 'ns/pid') === namespace && !isOwn(each.pid));
}
