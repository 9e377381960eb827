import { resolve } from 'node:path';
import { formatDuration } from '../core/duration.ts';
import { InputError } from '../core/errors.ts';
import { redact } from '../core/redact.ts';
import type { Scope } from '../core/scope.ts';
import { type Survey, survey } from '../core/survey.ts';
import { showCommand } from '../host/processes/launch.ts';
import { readHeader } from '../trace/read.ts';
import { callOf } from '../trace/rebuild.ts';
import { type Recording, readRecording } from '../trace/recording.ts';
import type { Step } from '../trace/replay.ts';
import { checkOutput } from '../trace/save.ts';
import { describeSchedule, type Timing } from '../trace/schedule.ts';
import { dryRun } from './dry-run.ts';
import { foreground } from './foreground.ts';
import { openLog } from './output.ts';
import type { ReplayOptions } from './replay.ts';
import { planReplay, type ReplayPlan } from './replay-plan.ts';
import { runPlan } from './replay-run.ts';
import { judgesOf, runSession } from './session.ts';

export async function replayTrace(
  file: string,
  options: ReplayOptions,
  trailing?: string[],
): Promise<number> {
  const header = readHeader(file);
  if (header.kind === 'explore')
    return (await import('../explore/traces.ts')).replayExploration(file, { ...options, trailing });
  if (options.trace !== undefined) checkOutput('--trace', options.trace, 'trace', [file]);
  if (options.junit !== undefined) checkOutput('--junit', options.junit, 'junit', [file]);

  const log = openLog({ format: options.logFormat, timed: false });
  const recording = readRecording(file, log.warn);
  const judges = await judgesOf(options);
  const trace = options.trace && resolve(options.trace);
  const here = process.cwd();
  const command = trailing && foreground(trailing);
  const plan = await planReplay(recording, options);
  const { modules, expressions, omissions, schedule } = plan;
  const session = { ...options, trace, judges, trailing, seed: String(header.seed), modules, expressions };
  const isJudged = Boolean(judges.check ?? plan.health);
  const isEmpty = schedule.steps.length + plan.proxies.length === 0 && (command !== undefined || !isJudged);
  if (options.dryRun || isEmpty) for (const line of omissions) log.warn(line);
  if (options.dryRun) return dryRun(session, (root) => listSteps(root, plan, judges.reset !== undefined));
  if (isEmpty)
    throw new InputError(
      `${file} holds no fault that took hold and can be repeated, so there is nothing to replay`,
    );
  if (command && process.cwd() !== here)
    throw new InputError(
      `the command after -- would run in ${process.cwd()}, where the trace was made. Go there first`,
    );
  // With nothing to judge the system and nothing to serve, the quiet at the end shows nothing.
  if (!isJudged && plan.proxies.length === 0) schedule.length = 0;

  return runSession(session, (root) => {
    root.log.info(`replaying ${describeSchedule(schedule)}`);
    for (const reason of omissions) root.record({ type: 'inconclusive', reason });
    nameUnrepeated(root, recording, options.check, trailing);
    return runPlan(root, plan, command);
  });
}

/** Says which of the recorded check and command are not run. With nothing in their place, a failure cannot show again. */
function nameUnrepeated(root: Scope, recording: Recording, check?: string, trailing?: string[]): void {
  const say = (what: string, hadFailed: boolean, cure: string): void => {
    const reason = `this replay does not run the recorded ${what}`;
    if (hadFailed && check === undefined && !trailing)
      root.record({ type: 'inconclusive', reason: `${reason}. For a verdict, add ${cure}` });
    else root.log.warn(reason);
  };
  const { check: recorded, command, status } = recording;
  if (recorded && recorded.command !== check)
    say(`check, ${redact(recorded.command)}`, recorded.verdict !== 'passed', '--check');
  if (command && command.join() !== trailing?.join())
    say(`command, ${showCommand(command)}`, status !== 0, 'it after --');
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
