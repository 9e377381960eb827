import { mem } from 'systeminformation/mem';
import type { EffectContext, Plan } from '../../core/effect.ts';
import type { Measures } from '../../core/events.ts';
import { statusOf } from '../proc.ts';
import { bytesOf, formatSize, type Share } from '../quantities.ts';
import { requireTool } from '../tools.ts';
import { awaitStress, type Stress, startStress, stopStress, stressCommand, stressEnded } from './stress.ts';

interface State extends Stress {
  bytes: number;
}

interface Notes {
  measures: Measures;
}

type Context = EffectContext<State, Notes>;

const SMALLEST = 1e6;

export const apply = startStress;

export async function prepare({ size, duration }: { size: Share; duration: number }): Promise<Plan<State>> {
  const { available, swapfree } = await mem();
  const bytes = Math.max(SMALLEST, bytesOf(size, available));
  if (bytes > available + swapfree) {
    throw new Error(
      `${formatSize(bytes)} is more than the ${formatSize(available + swapfree)} that this host has free. Give less, or a share such as '80%'`,
    );
  }
  // It fills its memory once and sleeps. Left to itself, stress-ng would shield its parent from the
  // out-of-memory killer, and start a killed worker again.
  const hog = [
    '--vm',
    '1',
    '--vm-bytes',
    String(bytes),
    '--vm-keep',
    '--vm-hang',
    '0',
    '--vm-method',
    'write64',
  ];
  const command = [
    ...[requireTool('choom'), '-n', '1000', '--'],
    ...stressCommand([...hog, '--vm-madvise', 'normal', '--oomable', '--no-oom-adjust'], duration),
  ];
  return {
    state: { command, bytes },
    summary: `eat ${formatSize(bytes)} of the ${formatSize(available)} of memory that is free`,
    hits: [{ label: 'the memory' }],
    details: [command.join(' ')],
    duration,
  };
}

export async function verify({ bytes }: State, ctx: Context): Promise<void> {
  const heldBy = ({ pid }: { pid: number }): number => {
    const { RssAnon, RssShmem, VmSwap } = statusOf(pid);
    return [RssAnon, RssShmem, VmSwap].reduce((sum, text = '0') => sum + Number.parseInt(text, 10) * 1024, 0);
  };
  await awaitStress(ctx, `get ${formatSize(bytes)}`, (processes) =>
    processes.some((each) => heldBy(each) >= bytes * 0.99),
  );
  ctx.note({ measures: { bytes, available: (await mem()).available } });
}

export async function watch(_state: State, ctx: Context): Promise<void> {
  await stressEnded(ctx);
  ctx.log.warn('the memory hog was killed early, as it is when the kernel runs out of memory');
}

export async function revert(_state: State, ctx: Context): Promise<Measures | undefined> {
  await stopStress(ctx);
  return ctx.notes.measures;
}
