import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Logger } from '../../core/context.ts';
import { InputError, UndoError } from '../../core/errors.ts';
import type { RunEvent } from '../../core/events.ts';
import { redact } from '../../core/redact.ts';
import { isHalted } from '../../healing/control.ts';
import { newId } from '../../healing/journal.ts';
import { openStateFolder } from '../../healing/state-folder.ts';
import { narrate } from '../../run/log.ts';
import { type Operator, unattended } from '../../run/operator.ts';
import { type Judges, judgesOf } from '../../run/options.ts';
import { CheckError, runSession, valueFrom } from '../../run/session.ts';
import { readHeader } from '../../trace/read.ts';
import { withSeal } from '../../trace/trust.ts';
import type { TraceHeader } from '../../trace/write.ts';
import { type Candidates, removals, within } from '../candidates.ts';
import type { ReplayOptions } from '../kinds.ts';
import type { ShrinkTask } from '../shrink-trace.ts';

import { runPlan } from './perform.ts';
import { planReplay, type ReplayPlan } from './plan.ts';
import { builtinFrom, callOf, narrowingOf } from './rebuild.ts';
import { readRecording } from './recording.ts';
import { titleOf } from './replay.ts';
import { describeSchedule, keyOf, passesOver, type Schedule } from './schedule.ts';
import type { Step } from './steps.ts';

interface Trial {
  /** How it failed, such as `exited with status 1`. Two trials with the same are the same failure. */
  failure?: string;
  isInconclusive: boolean;
  header: TraceHeader;
  events: RunEvent[];
}

export async function trialsOf(
  file: string,
  options: ReplayOptions,
  operator: Operator,
): Promise<ShrinkTask<Schedule<Step>>> {
  const judges = await judgesOf(options);
  const recording = readRecording(file, operator.warn);
  const needsCheck = new InputError(
    'shrink needs --check COMMAND, which exits 0 when the system is right, and 1 when not',
  );
  // A check alone decides a trial.
  if (judges.check) recording.unhealthy = undefined;
  else if (!recording.unhealthy) throw needsCheck;
  const plan = await planReplay(recording, options, operator);
  for (const line of plan.omissions) operator.warn(line);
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
  return {
    whole,
    empty: { ...whole, steps: [] },
    passes: passesOver<Step>().toSpliced(2, 0, { name: 'narrowing faults', candidates: narrowings }),
    key: (schedule) => `${keyOf(schedule)} ${schedule.steps.map(({ recorded }) => callOf(recorded))}`,
    describe: describeSchedule,
    list: ({ steps }) => steps.map((step) => redact(`${titleOf(step)}: ${callOf(step.recorded)}`)),
    replayOptions: { reset: options.reset, check: options.check },
    async trial(schedule, signal) {
      const trial = await runTrial({ ...plan, schedule }, judges, operator, signal);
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
  };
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

async function runTrial(plan: ReplayPlan, judges: Judges, log: Logger, signal: AbortSignal): Promise<Trial> {
  const { modules, expressions, recording } = plan;
  const folder = openStateFolder();
  if (isHalted(folder))
    throw new Error('injection is halted on this host. Allow it again with: gremlins resume');
  const trace = join(folder, `trial-${newId()}.jsonl`);
  const events: RunEvent[] = [];
  const event = (happened: RunEvent): void => {
    events.push(happened);
    const line = narrate(happened);
    if (line && line.level !== 'info') log.warn(line.message);
  };
  try {
    const session = { seed: recording.header.seed, modules, expressions, judges, trace };
    const ending = await runSession(session, { ...unattended(signal), event }, (root) => runPlan(root, plan));
    const error = ending.run.failure?.error;
    const unhealthy = events.some(({ type }) => type === 'unhealthy') && !(error instanceof UndoError);
    if (!unhealthy && !(error instanceof CheckError)) valueFrom(ending);
    // A probe that never passed has not seen a healthy system fail.
    const hadPassed =
      plan.health?.period === undefined || events.some((each) => each.type === 'probe' && each.ok);
    const byHealth = unhealthy ? `unhealthy ${hadPassed ? 'later' : 'throughout'}` : undefined;
    const byCheck = ending.check?.verdict === 'failed' ? ending.check.error : undefined;
    const header = readHeader(trace);
    return {
      failure: judges.check ? byCheck : byHealth,
      // A pass says nothing about faults that did not run.
      isInconclusive: events.some(({ type }) => type === 'inconclusive'),
      header,
      events: events.map((each) => withSeal(each, header, folder)),
    };
  } finally {
    rmSync(trace, { force: true });
  }
}
