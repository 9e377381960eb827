import pidusage from 'pidusage';
import { systemClock } from '../../core/clock.ts';
import type { EffectContext, Plan, PrepareContext } from '../../core/effect.ts';
import type { Measures } from '../../core/events.ts';
import { isAlive } from '../proc.ts';
import type { Selector } from '../processes/target.ts';
import * as limits from './limits.ts';

interface State extends limits.State {
  percent: number;
}

interface Notes extends limits.Notes {
  /** When the limit took hold, and the CPU seconds that the targets had used by then. */
  began: { at: number; used: number };
}

type Context = EffectContext<State, Notes>;

/** In microseconds. It is the kernel's default, and 1% of it is the smallest quota. */
const PERIOD = 100_000;
const CHECK_EVERY = 5;

export const { apply, inspect } = limits;

export async function prepare(
  { targets, percent, duration }: { targets: Selector[]; percent: number; duration: number },
  ctx: PrepareContext<State, Notes>,
): Promise<Plan<State>> {
  const quota = Math.round((PERIOD * percent) / 100);
  const order: limits.Order = {
    targets,
    duration,
    summary: (labels) => `hold ${labels} to ${percent}% of a core`,
    controller: { 1: 'cpu', 2: 'cpu' },
    limits(version, read) {
      if (version === 1) return [{ file: 'cpu.cfs_quota_us', line: String(quota), undo: '-1' }];
      const before = read('cpu.max').trim() || `max ${PERIOD}`;
      const [had, per] = before.split(' ').map(Number) as [number, number];
      if (had / per <= percent / 100)
        throw new Error(
          `the target is held to ${(100 * had) / per}% of a core already. Give a lower percent`,
        );
      return [{ file: 'cpu.max', line: `${quota} ${PERIOD}`, undo: before }];
    },
  };
  const plan = await limits.prepare(order, ctx);
  return { ...plan, state: { ...plan.state, percent } };
}

export async function verify(state: State, ctx: Context): Promise<void> {
  limits.verify(state);
  ctx.note({ began: await sample(state) });
}

export async function watch(state: State, ctx: Context): Promise<void> {
  for (let last = ctx.notes.began as Notes['began']; ; ) {
    await systemClock.sleep(CHECK_EVERY, ctx.signal);
    const now = await sample(state);
    const percent = percentBetween(last, now) / state.places.length;
    if (percent > state.percent * 1.2 + 10)
      throw new Error(
        `the target used ${Math.round(percent)}% of a core, so the limit does not hold it. Is it a real-time process?`,
      );
    last = now;
  }
}

export async function revert(state: State, ctx: Context): Promise<Measures | undefined> {
  const { began } = ctx.notes;
  const percent = began ? percentBetween(began, await sample(state)) : -1;
  await limits.revert(state, ctx);
  // It is negative when a process has exited, and taken its count along.
  return percent >= 0 ? { percent: Math.round(percent) } : undefined;
}

async function sample({ places }: State): Promise<Notes['began']> {
  const pids = places.flatMap(({ members }) => members.filter(isAlive).map(({ pid }) => pid));
  const usage = await pidusage(pids).catch(() => ({}));
  pidusage.clear();
  const used = Object.values<pidusage.Status>(usage).reduce((sum, { ctime }) => sum + ctime / 1000, 0);
  return { at: systemClock.now(), used };
}

function percentBetween(from: Notes['began'], to: Notes['began']): number {
  return (100 * (to.used - from.used)) / (to.at - from.at);
}
