import { availableParallelism } from 'node:os';
import { currentLoad } from 'systeminformation/cpu-current-load';
import type { EffectContext, Plan } from '../../core/effect.ts';
import type { Measures } from '../../core/events.ts';
import { awaitStress, type Stress, startStress, stopStress, stressCommand, stressEnded } from './stress.ts';

interface State extends Stress {
  workers: number;
}

interface Notes {
  /** The host's CPU time, busy and in all, when the fault took hold. */
  began: { busy: number; total: number };
}

type Context = EffectContext<State, Notes>;

let sums = { busy: 0, total: 0 };
let lastReading = '';
let reading: ReturnType<typeof currentLoad> | undefined;

export const apply = startStress;

export function prepare(order: {
  percent?: number;
  cores?: number | { percent: number };
  duration: number;
}): Plan<State> {
  const { percent = 100, cores = { percent: 100 }, duration } = order;
  const present = availableParallelism();
  const workers = typeof cores === 'number' ? cores : Math.ceil((present * cores.percent) / 100);
  if (workers > present)
    throw new Error(`cores: expected at most the ${present} that this host has, got ${workers}`);
  // Short slices and one cheap method keep the load even.
  const load = ['--cpu-load', String(Math.ceil(percent)), '--cpu-load-slice', '10', '--cpu-method', 'sqrt'];
  const command = stressCommand(['--cpu', String(workers), ...load], duration);
  return {
    state: { command, workers },
    summary: `burn ${percent}% of ${workers} of ${present} cores`,
    hits: [{ label: 'the CPU' }],
    details: [command.join(' ')],
    duration,
  };
}

export async function verify({ workers }: State, ctx: Context): Promise<void> {
  await awaitStress(ctx, 'start its workers', (processes) => processes.length > workers);
  ctx.note({ began: await sample() });
}

export async function watch(_state: State, ctx: Context): Promise<void> {
  throw new Error(`stress-ng ended early: ${await stressEnded(ctx)}`);
}

export async function revert(_state: State, ctx: Context): Promise<Measures | undefined> {
  const { began } = ctx.notes;
  // A healer has no earlier reading to compare with.
  const now = began && lastReading !== '' && (await sample());
  await stopStress(ctx);
  if (!began || !now || !(now.total > began.total)) return undefined;
  return { load: Math.round((100 * (now.busy - began.busy)) / (now.total - began.total)) };
}

/** Each reading covers the time since the one before, and within 200 ms the same one is given again. */
async function sample(): Promise<Notes['began']> {
  // It throws when a second call comes before the first has ended.
  reading ??= currentLoad().finally(() => {
    reading = undefined;
  });
  const { rawCurrentLoad: busy, rawCurrentLoadIdle: idle } = await reading;
  if (lastReading !== `${busy} ${idle}`) sums = { busy: sums.busy + busy, total: sums.total + busy + idle };
  lastReading = `${busy} ${idle}`;
  return sums;
}
