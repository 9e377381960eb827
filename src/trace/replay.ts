import type { Fault } from '../core/context.ts';
import { formatDuration } from '../core/duration.ts';
import { isAbort, messageOf, UndoError } from '../core/errors.ts';
import { blueprintOf } from '../core/fault.ts';
import { isTraced, type Scope } from '../core/scope.ts';
import { entriesIn } from './claims.ts';
import type { Recorded } from './recording.ts';
import type { Schedule, Timing } from './schedule.ts';

export interface Step extends Timing {
  recorded: Recorded;
  fault: Fault;
}

/** Seconds of lateness that are worth a warning. */
const LATE = 1;

/**
 * Runs each step at its offset and on its recorded path, and so with its recorded random stream. One that
 * goes wrong does not stop the others. Resolves to those that did.
 */
export async function replay(
  scope: Scope,
  { steps, length }: Schedule<Step>,
  onHold: (step: Step) => void = () => {},
): Promise<Step[]> {
  const { clock, signal } = scope;
  const began = clock.now();
  const running = new Map<Step, Promise<void>>();
  const missed: Step[] = [];
  for (const step of steps) {
    await clock.sleep(Math.max(0, began + step.at - clock.now()), signal);
    // A slow restart must not make faults overlap that never did.
    await Promise.all([...running].flatMap(([earlier, done]) => (earlier.end <= step.at ? done : [])));
    const late = clock.now() - began - step.at;
    if (late > LATE) scope.log.warn(`${step.recorded.start.name} starts ${formatDuration(late)} late`);
    const done = runStep(scope, step, () => onHold(step))
      .catch((error: unknown) => {
        if (signal.aborted || error instanceof UndoError) return;
        if (!isTraced(error)) scope.log.error(messageOf(error));
        missed.push(step);
      })
      .finally(() => running.delete(step));
    running.set(step, done);
  }
  await Promise.all(running.values());
  // The quiet before the check is kept whole, also when the faults ran late.
  const lastEnd = steps.reduce((latest, { end }) => Math.max(latest, end), 0);
  await clock.sleep(Math.max(0, length - lastEnd), signal);
  return missed;
}

async function runStep(scope: Scope, step: Step, onHold: () => void): Promise<void> {
  const { path } = step.recorded.start;
  await requireSamePids(scope, step);
  const over = new AbortController();
  const end = (): void => over.abort();
  let timed = false;
  const startTime = (): void => {
    if (step.cut && !timed) scope.clock.sleep(step.lasts, over.signal).then(end, () => {});
    timed = true;
    onHold();
  };
  // A user's function may never say that it has taken hold.
  if (step.recorded.heldAt === undefined) startTime();
  try {
    await scope.run(step.fault, { path, signal: over.signal, onHold: startTime });
  } catch (error) {
    if (!(over.signal.aborted && isAbort(error))) throw error;
  } finally {
    end();
  }
}

/** A pid is the one selector that comes to mean another program. */
async function requireSamePids(scope: Scope, { fault, recorded }: Step): Promise<void> {
  const pids = entriesIn(recorded.start.parameters).flatMap(([key, pid]) => (key === 'pid' ? `${pid}` : []));
  // A label goes on with the number of workers, which may differ.
  const labels = recorded.labels.flatMap((label) => {
    const [named, pid = ''] = label.match(/^.*\(pid (\d+)/) ?? [];
    return named && pids.includes(pid) ? named : [];
  });
  if (labels.length === 0) return;
  const { path } = recorded.start;
  const [summary = ''] = await scope.enter(
    'plan',
    async (inner) => (await blueprintOf(fault)?.plan?.(inner)) ?? [],
    {
      path,
    },
  );
  const changed = labels.find((label) => !` ${summary}`.includes(` ${label}`));
  if (changed) throw new Error(`${recorded.place}: the trace hit ${changed}), but now this would ${summary}`);
}
