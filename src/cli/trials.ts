import { rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { InputError, messageOf, UndoError } from '../core/errors.ts';
import type { RunEvent } from '../core/events.ts';
import { redact } from '../core/redact.ts';
import { isHalted } from '../healing/control.ts';
import { openStateFolder } from '../healing/state-folder.ts';
import { narrate } from '../run/log.ts';
import { Run } from '../run/run.ts';
import { type Candidates, removals, within } from '../trace/candidates.ts';
import { withSeal } from '../trace/claims.ts';
import { readHeader } from '../trace/read.ts';
import { builtinFrom, callOf, narrowingOf } from '../trace/rebuild.ts';
import { readRecording } from '../trace/recording.ts';
import type { Step } from '../trace/replay.ts';
import { saveTrace } from '../trace/save.ts';
import { describeSchedule, keyOf, passesOver, type Schedule } from '../trace/schedule.ts';
import { newHeader, type TraceHeader } from '../trace/write.ts';
import { runCheck, runReset } from '../verdict/commands.ts';
import { exportedFaults } from './modules.ts';
import { type Log, openLog } from './output.ts';
import { planReplay, type ReplayPlan } from './replay-plan.ts';
import { runPlan } from './replay-run.ts';
import { titleOf } from './replaying.ts';
import { type Judges, judgesOf } from './session.ts';
import type { ShrinkOptions } from './shrink.ts';
import { outputOf, runShrink } from './shrinking.ts';

interface Trial {
  /** How it failed, such as `exited with status 1`. Two trials with the same are the same failure. */
  failure?: string;
  isInconclusive: boolean;
  header: TraceHeader;
  events: RunEvent[];
}

export async function shrinkTrace(file: string, options: ShrinkOptions): Promise<number> {
  if (readHeader(file).kind === 'explore')
    return (await import('../explore/traces.ts')).shrinkExploration(file, options);
  const judges = await judgesOf(options);
  const log = openLog({ format: options.logFormat });
  const [input, out] = [resolve(file), outputOf(file, options)];
  const recording = readRecording(file, log.warn);
  const needsCheck = new InputError(
    'shrink needs --check COMMAND, which exits 0 when the system is right, and 1 when not',
  );
  // A check alone decides a trial.
  if (judges.check) recording.unhealthy = undefined;
  else if (!recording.unhealthy) throw needsCheck;
  const plan = await planReplay(recording, options);
  for (const line of plan.omissions) log.warn(line);
  if (!judges.check && !plan.health) throw needsCheck;
  const whole = plan.schedule;
  if (whole.steps.length === 0)
    throw new InputError(
      `${file} holds no fault that took hold and can be repeated, so there is nothing to shrink`,
    );

  const { check: recorded } = recording;
  let wanted =
    recorded?.verdict === 'failed' && recorded.command === options.check ? recorded.error : undefined;
  // The result is the trace of a real failure, so that it can be reported as well as replayed.
  const failures = new WeakMap<Schedule<Step>, Trial>();
  return runShrink<Schedule<Step>>(
    input,
    { ...options, out },
    {
      whole,
      empty: { ...whole, steps: [] },
      passes: passesOver<Step>().toSpliced(2, 0, { name: 'narrowing faults', candidates: narrowings }),
      key: (schedule) => `${keyOf(schedule)} ${schedule.steps.map(({ recorded }) => callOf(recorded))}`,
      describe: describeSchedule,
      list: ({ steps }) => steps.map((step) => redact(`${titleOf(step)}: ${callOf(step.recorded)}`)),
      replayOptions: { reset: options.reset, check: options.check },
      async trial(schedule, signal) {
        const trial = await runTrial({ ...plan, schedule }, judges, log, signal);
        if (trial.failure === undefined) return trial.isInconclusive ? 'inconclusive' : 'passed';
        wanted ??= trial.failure;
        if (trial.failure !== wanted) return 'failed in another way';
        failures.set(schedule, trial);
        return 'failed';
      },
      render({ best, trials, failed, of }) {
        const { header, events } = failures.get(best) as Trial;
        return [{ ...header, shrunk: { from: whole.steps.length, trials, failed, of } }, ...events];
      },
    },
  );
}

/** Each fault on fewer of its nodes, targets or peers. */
function* narrowings(whole: Schedule<Step>): Candidates<Schedule<Step>> {
  let best = whole;
  for (const [index, step] of whole.steps.entries()) {
    const { parts, only } = narrowingOf(step.recorded);
    const before = best;
    const narrowed = (some: unknown[]): Schedule<Step> => {
      const recorded = only(some);
      return {
        ...before,
        steps: before.steps.with(index, { ...step, recorded, fault: builtinFrom(recorded) }),
      };
    };
    best = (yield* within(removals(parts), narrowed)) ?? before;
  }
}

async function runTrial(
  plan: ReplayPlan,
  { check, reset }: Judges,
  log: Log,
  signal: AbortSignal,
): Promise<Trial> {
  const { modules, expressions, recording } = plan;
  const { seed } = recording.header;
  const folder = openStateFolder();
  if (isHalted(folder))
    throw new Error('injection is halted on this host. Allow it again with: gremlins resume');
  if (reset) await runReset(reset, folder, signal);

  const run = new Run(folder, seed, exportedFaults(modules));
  const sources = modules.map(({ source }) => source);
  const header = newHeader({
    run: run.id,
    seed,
    modules: sources,
    expressions,
    directory: process.cwd(),
    reset: reset?.line,
  });
  const events: RunEvent[] = [];
  run.subscribe((event) => {
    events.push(withSeal(event, header, folder));
    const line = narrate(event);
    if (line && line.level !== 'info') log.warn(line.message);
  });
  const stop = (): void => run.stop('signal');
  signal.throwIfAborted();
  signal.addEventListener('abort', stop);
  await run.execute((root) => runPlan(root, plan));
  signal.removeEventListener('abort', stop);
  const unhealthy =
    events.some(({ type }) => type === 'unhealthy') && !(run.failure?.error instanceof UndoError);
  if (run.failure && !unhealthy) throw run.failure.error;
  if (run.stoppedBy) throw new Error('the trial was ended by `gremlins heal`');

  // A pass says nothing about faults that did not run.
  const trial: Trial = { isInconclusive: events.some(({ type }) => type === 'inconclusive'), header, events };
  if (!check) {
    run.record('', { type: 'finish', status: 1, error: messageOf(run.failure?.error) });
    // A probe that never passed has not seen a healthy system fail.
    const hadPassed =
      plan.health?.period === undefined || events.some((event) => event.type === 'probe' && event.ok);
    return { ...trial, failure: unhealthy ? `unhealthy ${hadPassed ? 'later' : 'throughout'}` : undefined };
  }
  const trace = join(folder, `trial-${run.id}.jsonl`);
  saveTrace(trace, [header, ...events]);
  const result = await runCheck(check, { signal, trace }).finally(() => rmSync(trace, { force: true }));
  run.record('', result);
  run.record('', { type: 'finish', status: 1, error: `the check ${result.error}` });
  trial.isInconclusive ||= result.verdict === 'inconclusive';
  return { ...trial, failure: result.verdict === 'failed' ? result.error : undefined };
}
