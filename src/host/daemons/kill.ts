import { constants } from 'node:os';
import { poll } from '../../core/clock.ts';
import { formatDuration } from '../../core/duration.ts';
import { messageOf, SkipError } from '../../core/errors.ts';
import { adapt, type Effect, type EffectContext } from '../../core/faults/effect.ts';
import type { ContainerSupport } from '../../core/faults/parts.ts';
import { killContainer } from '../containers/kill.ts';
import { asMainProgram } from '../containers/main-program.ts';
import { inContainers, type Whole } from '../containers/support.ts';
import { socketsOf } from '../network/sockets.ts';
import { isAlive, sendSignal, statusOf, ticksSinceBoot } from '../proc.ts';
import { announceKill, otherKills } from '../processes/exits.ts';
import { findTargets, hitOf, labelsOf, type Match } from '../processes/find.ts';
import { namesOf } from '../processes/names.ts';
import { settleStops } from '../processes/stops.ts';
import type { Selector } from '../processes/target.ts';
import { type Daemon, describeDaemons, describeRestart, hasGone } from './daemon.ts';
import { type RevivalNotes, revive, secondsBetween } from './revive.ts';
import { signalName } from './signals.ts';
import { awaitEarlyReturn, successors } from './successors.ts';
import { awaitStop, bringToGate, holdDown, isHeld, release, type Service } from './units.ts';

export interface KillOrder {
  targets: Selector[];
  signal: number;
  /** Undefined leaves the daemons dead. */
  restartAfter?: number;
  /** Sends SIGKILL to what outlasts its grace period. */
  insist?: boolean;
}

export interface State extends Omit<KillOrder, 'targets'> {
  daemons: Daemon[];
}

export interface Notes extends RevivalNotes {
  /** In ticks since boot. */
  signalledAt: number;
}

/** A kill whose undo is the restart. */
export function killEffect<Parameters>(
  toOrder: (parameters: Parameters) => KillOrder,
): Effect<Parameters, State, Notes> {
  return {
    kind: 'kill',
    namespaces: ['pid', 'net'],

    async prepare(parameters, ctx) {
      const { targets, ...order } = toOrder(parameters);
      const matches = await findTargets(targets, ctx);
      for (const member of matches.flatMap(({ members }) => members)) sendSignal(member, 0);
      refuseRestarting(matches, ctx);
      const permanent = order.restartAfter === undefined;
      const daemons = await describeDaemons(matches, !permanent, away(ctx), ctx.folder);
      return {
        state: { ...order, daemons },
        summary: describeKill(order, labelsOf(matches)),
        hits: matches.map(hitOf),
        details: daemons.map(describeRestart),
        duration: order.restartAfter ?? 0,
        exclusive: daemons.map(({ leader }) => `the life of pid ${leader.pid}`),
        permanent,
      };
    },

    async apply(state, ctx) {
      await beginKill(state, ctx);
      signalAll(state.daemons, state.signal, ctx);
    },

    async verify(state, ctx) {
      await awaitExits(state, ctx, ctx.signal);
      const survivor = state.daemons.find((daemon) => !hasGone(daemon));
      if (!survivor) return settleServices(state, state.daemons, ctx.id);
      throw new Error(
        `${survivor.label} survived ${signalName(state.signal)} for ${formatDuration(survivor.grace)}. ` +
          "Use SIGKILL, or raise the target's grace if it only exits slowly",
      );
    },

    watch: ({ daemons, restartAfter = 0 }, ctx) =>
      awaitEarlyReturn(daemons, ctx.notes.signalledAt as number, restartAfter, ctx),

    async revert(state, ctx) {
      const { signalledAt } = ctx.notes;
      // A daemon that was signalled may be on its way out, and would then stay away.
      if (signalledAt !== undefined) await awaitExits(state, ctx);
      if (signalledAt !== undefined && state.restartAfter !== undefined)
        await Promise.all(state.daemons.map((daemon) => awaitLateExit(daemon, state.signal, ctx)));
      // A survivor was woken to take its signal, but a pause may still hold it.
      if (signalledAt !== undefined)
        settleStops(state.daemons.flatMap(({ members }) => members).filter(isAlive), 'SIGCONT', ctx);
      const dead = signalledAt === undefined ? [] : state.daemons.filter(({ leader }) => !isAlive(leader));
      await settleServices(state, dead, ctx.id).catch((error: unknown) => ctx.log.warn(messageOf(error)));
      for (const service of servicesIn(state.daemons)) await release(service, ctx.id);
      if (signalledAt === undefined || dead.length === 0 || state.restartAfter === undefined)
        return undefined;
      // Workers that outlived their parent would hold its ports.
      signalAll(dead, constants.signals.SIGKILL, ctx);
      await poll(() => dead.every(hasGone), 5);
      return { downtime: secondsBetween(signalledAt, await revive(dead, signalledAt, ctx, away(ctx))) };
    },
  };
}

/** All that comes before the signal. From here on, the undo restarts the daemons. */
export async function beginKill(
  { daemons, restartAfter }: State,
  ctx: EffectContext<State, Notes>,
): Promise<void> {
  for (const service of servicesIn(daemons)) await holdDown(service, ctx.id, restartAfter === undefined);
  const missing = daemons.find(({ leader }) => !isAlive(leader));
  if (missing) throw new SkipError(`${missing.label} exited before it was signalled`);
  ctx.note({ signalledAt: ticksSinceBoot() });
}

/** The same in containers. To kill the program that one exists to run is to kill the container. */
export function killInContainers<Parameters>(
  toOrder: (parameters: Parameters) => KillOrder,
): ContainerSupport {
  const whole = adapt(killContainer, (given: Parameters & Whole) => ({ ...given, ...toOrder(given) }));
  return inContainers({ whole, asWhole: (targets, node) => asMainProgram(targets, node), once: true });
}

function signalAll(daemons: Daemon[], signal: number, ctx: Pick<EffectContext, 'announce'>): void {
  const living = daemons.flatMap(({ members }) => members).filter(isAlive);
  if (living.length > 0) announceKill(living, ctx);
  for (const member of living) {
    // A paused process does not act on any other signal until it runs.
    if (sendSignal(member, signal) && signal !== constants.signals.SIGKILL) sendSignal(member, 'SIGCONT');
  }
}

async function awaitExits(
  { daemons, insist, signal }: State,
  ctx: EffectContext<State, Notes>,
  abort?: AbortSignal,
): Promise<void> {
  // The owner may have died between noting the signal and sending it.
  if (signal === constants.signals.SIGKILL) signalAll(daemons, signal, ctx);
  await Promise.all(
    daemons.map(async (daemon) => {
      const left = daemon.grace - secondsBetween(ctx.notes.signalledAt as number, ticksSinceBoot());
      if ((await poll(() => hasGone(daemon), left, abort)) || !insist) return;
      signalAll([daemon], constants.signals.SIGKILL, ctx);
      await poll(() => hasGone(daemon), 10, abort);
    }),
  );
}

/**
 * A daemon that has outlasted its grace may only be slow, and would stay dead if it exited later. One that still
 * serves its ports after its `startTimeout` too has ignored the signal. One that does not is stuck on its way out.
 */
async function awaitLateExit(
  daemon: Daemon,
  signal: number,
  ctx: EffectContext<State, Notes>,
): Promise<void> {
  const { label, leader, members, ports, grace, startTimeout } = daemon;
  if (!isAlive(leader) || ignoresSignal(leader.pid, signal)) return;
  const left = grace + startTimeout - secondsBetween(ctx.notes.signalledAt as number, ticksSinceBoot());
  if (left > 0) ctx.log.warn(`waiting up to ${formatDuration(left)} for ${label} to exit, to start it again`);
  if (await poll(() => !isAlive(leader), left)) return;
  if (ports.length === 0 || socketsOf(members.map(({ pid }) => pid)).length > 0) return;
  signalAll([daemon], constants.signals.SIGKILL, ctx);
  await poll(() => hasGone(daemon), 10);
}

function ignoresSignal(pid: number, signal: number): boolean {
  return ((BigInt(`0x${statusOf(pid).SigIgn ?? 0}`) >> BigInt(signal - 1)) & 1n) === 1n;
}

/** The fault that has just started it is waiting for it to come up, and would take its death for a failed undo. */
function refuseRestarting(matches: Match[], ctx: Pick<EffectContext, 'others'>): void {
  const [starting] = otherKills<Match, State, Notes>(ctx, ({ daemons }, notes) =>
    daemons.flatMap((daemon) => {
      const launcher = notes.launched?.[daemon.leader.pid];
      if (launcher?.failed || (!launcher && daemon.way.by !== 'unit')) return [];
      const relatives = matches.filter(({ leader }) => namesOf(leader).includes(daemon.name));
      return successors(daemon, relatives, notes.signalledAt ?? Infinity, launcher);
    }),
  );
  if (starting) throw new SkipError(`${starting.label} is still coming back from another fault`);
}

/** The daemons that other kills have yet to restart. */
export function away(ctx: Pick<EffectContext, 'others'>): Daemon[] {
  return otherKills<Daemon, State, Notes>(ctx, ({ daemons, restartAfter }, { launched }) =>
    restartAfter === undefined
      ? []
      : daemons.filter(({ leader }) => !isAlive(leader) && !launched?.[leader.pid]),
  );
}

export function servicesIn(daemons: Daemon[]): Service[] {
  return daemons.flatMap(({ way }) => (way.by === 'unit' ? [way] : []));
}

/** Waits until systemd has dealt with the deaths. */
async function settleServices({ restartAfter }: State, dead: Daemon[], effect: string): Promise<void> {
  for (const service of servicesIn(dead).filter((each) => isHeld(each, effect)))
    await (restartAfter === undefined ? awaitStop(service) : bringToGate(service, effect));
}

export function describeKill({ signal, insist }: Pick<KillOrder, 'signal' | 'insist'>, whom: string): string {
  return insist ? `restart ${whom}` : `kill ${whom} with ${signalName(signal)}`;
}
