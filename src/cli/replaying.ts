import { resolve } from 'node:path';
import type { Context } from '../core/context.ts';
import { formatDuration } from '../core/duration.ts';
import { during } from '../core/during.ts';
import { InputError } from '../core/errors.ts';
import { makeFault } from '../core/fault.ts';
import type { Scope } from '../core/scope.ts';
import { type Survey, survey } from '../core/survey.ts';
import { validate } from '../core/validate.ts';
import { openStateFolder } from '../healing/state-folder.ts';
import { readHeader } from '../trace/read.ts';
import { callOf } from '../trace/rebuild.ts';
import { type Recording, readRecording } from '../trace/recording.ts';
import { replay, type Step } from '../trace/replay.ts';
import { checkOutput } from '../trace/save.ts';
import { describeSchedule, type Schedule, type Timing } from '../trace/schedule.ts';
import { Probe } from '../triggers/probe.ts';
import { runReset, shellCommand } from '../verdict/commands.ts';
import { healthSchema } from '../verdict/health.ts';
import { awaitRecovery } from '../verdict/recovery.ts';
import { dryRun } from './dry-run.ts';
import { foreground } from './foreground.ts';
import { openLog } from './output.ts';
import type { ReplayOptions } from './replay.ts';
import { planReplay, type ReplayPlan } from './replay-plan.ts';
import { judgesOf, runSession } from './session.ts';
import { statusFor, untilSignalled } from './signals.ts';

export async function replayTrace(
  file: string,
  options: ReplayOptions,
  trailing?: string[],
): Promise<number> {
  const header = readHeader(file);
  if (header.kind === 'explore')
    return (await import('../explore/traces.ts')).replayExploration(file, options);
  for (const option of ['trace', 'junit'] as const)
    if (options[option] !== undefined) checkOutput(`--${option}`, options[option], [file]);

  const log = openLog({ format: options.logFormat, timed: false });
  const recording = readRecording(file, log.warn);
  const judges = await judgesOf(options);
  const reset =
    options.reset === undefined
      ? undefined
      : await shellCommand('--reset', options.reset, options.checkTimeout);
  const trace = options.trace && resolve(options.trace);
  const here = process.cwd();
  const command = trailing && foreground(trailing);
  const plan = await planReplay(recording, options, log.warn);
  const session = { ...options, trace, judges, trailing, seed: String(header.seed), modules: plan.modules };
  if (options.dryRun) return dryRun(session, (root) => listSteps(root, plan, reset !== undefined));
  if (plan.schedule.steps.length === 0 && (command || (!judges.check && !plan.unhealthy)))
    throw new InputError(
      `${file} holds no fault that took hold and can be repeated, so there is nothing to replay`,
    );
  if (command && process.cwd() !== here)
    throw new InputError(
      `the command after -- would run in ${process.cwd()}, where the trace was made. Go there first`,
    );

  const interruption =
    reset && (await untilSignalled((signal) => runReset(reset, openStateFolder(), signal)));
  if (interruption) return statusFor(interruption);
  const replayOptions = reset ? ['--reset', reset.line] : [];
  return runSession({ ...session, replayOptions }, (root) => {
    root.log.info(`replaying ${describeSchedule(plan.schedule)}`);
    if (command) return root.run(during(underCommand(recording, plan.schedule), command));
    return replayWatched(root, recording, plan, judges.check !== undefined);
  });
}

/** Replays beside the health check that failed the recorded run, if there was one. */
async function replayWatched(
  root: Scope,
  recording: Recording,
  plan: ReplayPlan,
  checked: boolean,
): Promise<void> {
  const { schedule, unhealthy } = plan;
  if (!unhealthy) return follow(root, recording, checked ? schedule : { ...schedule, length: 0 });
  const { probe: name, check, limit, timeout, period } = unhealthy;
  if (period === undefined) {
    const health = validate(recording.file, healthSchema, check);
    await follow(root, recording, { ...schedule, length: 0 });
    return awaitRecovery(root, { health, name, limit, timeout });
  }
  // The probe's failure is what ended the last faults. Its tries fall differently now, so they last longer.
  const margin = 2 * period + timeout;
  const steps = schedule.steps.map((step) =>
    step.cut && step.end >= unhealthy.at
      ? { ...step, lasts: step.lasts + margin, end: step.end + margin }
      : step,
  );
  root.enter('probe', Probe(period, check, { name, timeout, failAfter: limit })).catch((error: unknown) => {
    if (!root.signal.aborted) root.runtime.fail(error);
  });
  await follow(root, recording, { steps, length: schedule.length + margin });
}

/** The faults as a fault, which has taken hold once those that began together have. The command ends them. */
function underCommand(recording: Recording, { steps }: Schedule<Step>): (ctx?: Context) => unknown {
  const firstHold = steps.reduce(
    (first, { recorded, at }) => Math.min(first, recorded.heldAt ?? at),
    Infinity,
  );
  const lastStart = (steps.at(-1) as Step).at;
  const held = steps.map((step) => (step.end >= lastStart ? { ...step, cut: false } : step));
  const waiting = new Set(held.filter(({ at }) => at <= firstHold));
  const lasting = held.every(({ recorded }) => recorded.permanent);
  return makeFault({
    name: 'replay',
    body: ({ scope }: Context) =>
      follow(scope, recording, { steps: held, length: 0 }, (step) => {
        if (waiting.delete(step) && waiting.size === 0) scope.tookHold(lasting);
      }),
  });
}

async function follow(
  scope: Scope,
  { status }: Recording,
  schedule: Schedule<Step>,
  onHold?: (step: Step) => void,
): Promise<void> {
  // A fault that failed in a run that passed has only done so again.
  const missed = (await replay(scope, schedule, onHold)).filter(
    ({ recorded }) => recorded.outcome !== 'failed' || status !== 0,
  );
  const [first] = missed;
  if (!first) return;
  const { place, start, outcome } = first.recorded;
  const others = missed.length > 1 ? `, and ${missed.length - 1} more went wrong` : '';
  throw new Error(
    outcome === 'failed'
      ? `${start.name} failed again, as at ${place}${others}`
      : `the replay could not follow its trace: ${start.name} at ${place} did not run${others}`,
  );
}

async function listSteps(root: Scope, { schedule, refused }: ReplayPlan, resets: boolean): Promise<Survey[]> {
  const surveys: Survey[] = [];
  for (const step of [...schedule.steps, ...refused].sort((a, b) => a.id - b.id)) {
    const { start } = step.recorded;
    const listed: Survey = { name: titleOf(step), note: callOf(step.recorded), steps: [], parts: [] };
    if ('risks' in step) listed.problem = `without --allow-commands it may not ${step.risks.join(', or ')}`;
    // What runs now says nothing about what a reset would leave.
    else if (!resets) {
      const { steps, problem } = await survey(root, step.fault, undefined, start.path);
      Object.assign(listed, { steps, problem });
    }
    surveys.push(listed);
  }
  return surveys;
}

export function titleOf({ at, cut, lasts, recorded }: Timing & Pick<Step, 'recorded'>): string {
  return `at ${formatDuration(at)} ${recorded.start.name}${cut ? `, ended after ${formatDuration(lasts)}` : ''}`;
}
