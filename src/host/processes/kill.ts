import { constants } from 'node:os';
import { poll } from '../../core/clock.ts';
import { formatDuration } from '../../core/duration.ts';
import type { Effect, EffectContext } from '../../core/effect.ts';
import { SkipError } from '../../core/errors.ts';
import { parsed } from '../../core/validate.ts';
import { isAlive, sendSignal, ticksSinceBoot } from '../proc.ts';
import { holdUnitDown, releaseUnit, showUnit } from '../systemd.ts';
import { type Daemon, describeDaemons, describeWay, hasGone } from './daemon.ts';
import { findTargets, hitOf, labelsOf, type Match } from './find.ts';
import { namesOf } from './names.ts';
import { type RevivalNotes, revive, secondsBetween } from './revive.ts';
import { settleStops } from './stops.ts';
import { successors } from './successors.ts';
import type { Selector } from './target.ts';

export interface KillOrder {
  targets: Selector[];
  signal: number;
  /** Undefined leaves the daemons dead. */
  restartAfter?: number;
  /** Sends SIGKILL to what outlasts its grace period. */
  insist?: boolean;
}

interface State extends Omit<KillOrder, 'targets'> {
  daemons: Daemon[];
}

interface Notes extends RevivalNotes {
  /** In ticks since boot. */
  signalledAt: number;
}

const NUMBERS: Record<string, number> = { ...constants.signals };
/** These stop or wake a process, or do nothing, so a kill would leave it frozen or fail. */
const NOT_FATAL = ['STOP', 'TSTP', 'TTIN', 'TTOU', 'CONT', 'CHLD', 'URG'].map(
  (name) => NUMBERS[`SIG${name}`],
);

export const signalSchema = parsed<string | number, number>(
  "a signal that ends a process, such as 'SIGKILL', 'TERM' or 9",
  (value) => {
    const text =
      typeof value === 'string' || typeof value === 'number' ? String(value).trim().toUpperCase() : '';
    const number = /^\d+$/.test(text) ? Number(text) : NUMBERS[text.startsWith('SIG') ? text : `SIG${text}`];
    return number && number <= 64 && !NOT_FATAL.includes(number) ? number : undefined;
  },
);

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
      const daemons = await describeDaemons(matches, !permanent, away(ctx));
      return {
        state: { ...order, daemons },
        summary: order.insist
          ? `restart ${labelsOf(matches)}`
          : `kill ${labelsOf(matches)} with ${nameOf(order.signal)}`,
        hits: matches.map(hitOf),
        details: daemons.map(describeWay),
        duration: order.restartAfter ?? 0,
        exclusive: daemons.map(({ leader }) => `the life of pid ${leader.pid}`),
        permanent,
      };
    },

    async apply({ daemons, signal }, ctx) {
      for (const unit of unitsIn(daemons)) await holdUnitDown(unit, ctx.id);
      const missing = daemons.find(({ leader }) => !isAlive(leader));
      if (missing) throw new Error(`${missing.label} exited before it was signalled`);
      ctx.note({ signalledAt: ticksSinceBoot() });
      signalAll(daemons, signal);
    },

    async verify(state, ctx) {
      await awaitExits(state, ctx, ctx.signal);
      const survivor = state.daemons.find((daemon) => !hasGone(daemon));
      if (!survivor) return;
      throw new Error(
        `${survivor.label} survived ${nameOf(state.signal)} for ${formatDuration(survivor.grace)}. ` +
          "Use SIGKILL, or raise the target's grace if it only exits slowly",
      );
    },

    async revert(state, ctx) {
      const { signalledAt } = ctx.notes;
      // A daemon that was signalled may be on its way out, and would then stay away.
      if (signalledAt !== undefined) await awaitExits(state, ctx);
      // A survivor was woken to take its signal, but a pause may still hold it.
      if (signalledAt !== undefined)
        settleStops(state.daemons.flatMap(({ members }) => members).filter(isAlive), 'SIGCONT', ctx);
      const dead = signalledAt === undefined ? [] : state.daemons.filter(({ leader }) => !isAlive(leader));
      for (const unit of unitsIn(state.daemons)) {
        // Until systemd has seen the exit, releasing the unit would let it restart.
        if (unitsIn(dead).includes(unit) && state.restartAfter === undefined) {
          await poll(async () => ['failed', 'inactive'].includes((await showUnit(unit)).state), 120);
        }
        await releaseUnit(unit, ctx.id);
      }
      if (signalledAt === undefined || dead.length === 0 || state.restartAfter === undefined)
        return undefined;
      // Workers that outlived their parent would hold its ports.
      signalAll(dead, constants.signals.SIGKILL);
      await poll(() => dead.every(hasGone), 5);
      return { downtime: secondsBetween(signalledAt, await revive(dead, signalledAt, ctx, away(ctx))) };
    },
  };
}

function signalAll(daemons: Daemon[], signal: number): void {
  for (const member of daemons.flatMap(({ members }) => members)) {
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
  if (signal === constants.signals.SIGKILL) signalAll(daemons, signal);
  await Promise.all(
    daemons.map(async (daemon) => {
      const left = daemon.grace - secondsBetween(ctx.notes.signalledAt as number, ticksSinceBoot());
      if ((await poll(() => hasGone(daemon), left, abort)) || !insist) return;
      signalAll([daemon], constants.signals.SIGKILL);
      await poll(() => hasGone(daemon), 10, abort);
    }),
  );
}

/** The fault that has just started it is waiting for it to come up, and would take its death for a failed undo. */
function refuseRestarting(matches: Match[], ctx: Pick<EffectContext, 'others'>): void {
  for (const { state, notes } of ctx.others<State, Notes>('kill')) {
    for (const daemon of state.daemons) {
      const launcher = notes.launched?.[daemon.leader.pid];
      if (launcher?.failed || (!launcher && daemon.way.by !== 'unit')) continue;
      const [starting] = successors(
        daemon,
        matches.filter(({ leader }) => namesOf(leader).includes(daemon.name)),
        notes.signalledAt ?? Infinity,
        launcher,
      );
      if (starting) throw new SkipError(`${starting.label} is still coming back from another fault`);
    }
  }
}

/** Whether a kill has this daemon in hand, and so decides when it comes back. */
export function isBeingKilled({ leader }: Daemon, ctx: Pick<EffectContext, 'others'>): boolean {
  const theirs = ctx.others<State>('kill').flatMap(({ state }) => state.daemons);
  return theirs.some((daemon) => daemon.leader.pid === leader.pid && daemon.leader.start === leader.start);
}

/** The daemons that other kills have yet to restart. */
export function away(ctx: Pick<EffectContext, 'others'>): Daemon[] {
  return ctx
    .others<State, Notes>('kill')
    .filter(({ state }) => state.restartAfter !== undefined)
    .flatMap(({ state, notes }) =>
      state.daemons.filter(({ leader }) => !isAlive(leader) && !notes.launched?.[leader.pid]),
    );
}

function unitsIn(daemons: Daemon[]): string[] {
  return daemons.flatMap(({ way }) => (way.by === 'unit' ? [way.unit] : []));
}

function nameOf(signal: number): string {
  return Object.keys(NUMBERS).find((name) => NUMBERS[name] === signal) ?? `signal ${signal}`;
}
