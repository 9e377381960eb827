import pidusage from 'pidusage';
import { currentLoad, mem } from 'systeminformation';
import type { Context } from '../core/context.ts';
import { randomStream } from '../core/random.ts';
import { findTargets } from '../host/processes/find.ts';
import type { Selector } from '../host/processes/target.ts';

/** CPU is in percent and memory in bytes. Undefined when there is no reading yet, as at the first look at a CPU. */
export type Gauge = () => Promise<number | undefined>;
export type Resource = 'cpu' | 'memory';

/** Milliseconds for which pidusage keeps a process's file open after the last look. */
const PIDUSAGE_MEMORY = 2000;

/** The CPU of all cores together is 100%. Memory is what is not available, so the page cache does not count. */
export async function hostGauge(resource: Resource): Promise<Gauge> {
  if (resource === 'memory') return () => mem().then(({ total, available }) => total - available);
  // Its first answer is the average since boot.
  await currentLoad();
  // The kernel's count of time spent waiting for disks can go back, which would take a busy host past 100%.
  return async () => Math.min((await currentLoad()).currentLoad, 100);
}

/** The sum over the target's processes, found afresh each time. One core is 100%, and memory is resident memory. */
export function processGauge({ scope, clock }: Context, target: Selector, resource: Resource): Gauge {
  let earlier = { at: 0, times: new Map<string, number>() };
  return async () => {
    // The same stream each time, so that `choose: 'one'` stays with its choice.
    const random = randomStream(scope.runtime.seed, scope.path);
    const matches = await findTargets([target], { random, draw: (_name, choose) => choose(undefined) });
    const members = matches.flatMap((match) => match.members);
    const asked = clock.now();
    const usage = await pidusage(
      members.map(({ pid }) => pid),
      { maxage: PIDUSAGE_MEMORY },
    );
    if (resource === 'memory') return members.reduce((sum, { pid }) => sum + (usage[pid]?.memory ?? 0), 0);

    // Not pidusage's own percentage, which counts from the last look by anybody, such as another Threshold.
    const times = new Map(
      members.flatMap(({ pid, start }) =>
        usage[pid] ? [[`${pid} ${start}`, usage[pid].ctime] as const] : [],
      ),
    );
    // From the start of one look to the end of the next, so that a late answer never reads as a burst of work.
    const [before, now] = [earlier, clock.now()];
    earlier = { at: asked, times };
    const spent = [...times].flatMap(([key, time]) =>
      before.times.has(key) ? time - (before.times.get(key) as number) : [],
    );
    if (spent.length === 0) return undefined;
    return spent.reduce((sum, milliseconds) => sum + milliseconds, 0) / 10 / (now - before.at);
  };
}
