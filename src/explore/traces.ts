// What `gremlins replay`, `shrink` and `report` do with the trace of an exploration.
import { asCommand } from '../cli/exploring.ts';
import { type LogFormat, openLog, print, printJson } from '../cli/output.ts';
import type { ShrinkOptions } from '../cli/shrink.ts';
import { runShrink } from '../cli/shrinking.ts';
import { writeJson } from '../config/json.ts';
import { InputError } from '../core/errors.ts';
import { type Candidates, removals } from '../trace/candidates.ts';
import { checkOutput, saveFile, saveTrace } from '../trace/save.ts';
import { INCONCLUSIVE } from '../verdict/verdict.ts';
import { diagramPage, diagramText } from './diagram.ts';
import { type Followed, follow } from './follow.ts';
import type { Judged, Outcome } from './iteration.ts';
import { loadSubject, type Subject } from './plan.ts';
import { commandsOf, headerFor, type Recording, readRecording, stepsOf, vouchFor } from './recording.ts';
import { withIterations } from './running.ts';
import { describeStep, type Step, signatureOf } from './steps.ts';

interface ReplayOptions {
  allowCommands?: boolean;
  dryRun?: boolean;
  trace?: string;
  check?: string;
  reset?: string;
  junit?: string;
  checkTimeout?: string;
  importModule?: string[];
  trailing?: string[];
  logFormat: LogFormat;
}

/** 1 if it fails again, 0 if it was followed and passes, and 125 if it passes but could not be followed. */
export async function replayExploration(file: string, options: ReplayOptions): Promise<number> {
  const log = openLog({ format: options.logFormat });
  const recording = readRecording(file, log.warn);
  const { steps, judged = {}, iteration, header } = recording;
  if (options.dryRun) {
    print(...commandsOf(recording), ...steps.map((step) => `step ${step.step}: ${describeStep(step)}`));
    return 0;
  }
  if (options.trace !== undefined) checkOutput('--trace', options.trace, 'trace', [file]);
  const subject = await subjectOf(file, recording, options);
  return asCommand(options.logFormat, (running) =>
    withIterations(subject, { ...running, seed: header.seed }, async (iterate, _root, run) => {
      let followed: Followed = { taken: 0, skipped: 0 };
      const outcome = await iterate(iteration, async (world) => {
        followed = await follow(world, steps, judged);
      });
      if (options.trace !== undefined) saveTrace(options.trace, [headerFor(run, subject), ...outcome.events]);
      const { divergence, changed, skipped } = followed;
      const { failure } = outcome;
      if (changed)
        log.warn(`${changed} has other content than it had, so the nodes differ or are not deterministic`);
      const status = failure ? 1 : divergence ? INCONCLUSIVE : 0;
      const passed = divergence
        ? 'no verdict: not reproduced: nothing failed, but this was another run'
        : 'passed';
      if (options.logFormat === 'json') printJson({ status, steps: steps.length, ...followed, failure });
      else
        print(
          divergence ? `diverged at ${divergence}` : `followed ${followed.taken} of ${steps.length} steps`,
          ...(divergence ? [`left out ${skipped} of ${steps.length} steps`] : []),
          failure
            ? `failed${signatureOf(failure) === signatureOf(judged.failure) ? ' again' : ''}: ${failure.reason}`
            : passed,
          ...outcome.lastWords.map((line) => `  ${line}`),
        );
      return status;
    }),
  );
}

export async function shrinkExploration(file: string, options: ShrinkOptions): Promise<number> {
  const recording = readRecording(file, openLog({ format: options.logFormat }).warn);
  const { steps: whole, judged, iteration, header } = recording;
  const wanted = signatureOf(judged?.failure);
  if (!wanted) throw new InputError(`${file} records no failure, so there is nothing to shrink`);
  const subject = await subjectOf(file, recording, options);
  // The result is what a trial really did, so that it replays step for step.
  const failures = new WeakMap<Step[], Outcome>();
  return runShrink<Step[]>(file, options, {
    whole,
    passes: [
      { name: 'removing steps', candidates: fewerSteps },
      { name: 'removing waits', candidates: fewerWaits },
    ],
    async trial(steps, signal) {
      const outcome = await withIterations(subject, { seed: header.seed, signal }, (iterate) =>
        iterate(
          iteration,
          async (world) => void (await follow(world, steps, { ...judged, loosely: steps !== whole })),
        ),
      );
      if (!outcome.failure) return 'passed';
      if (signatureOf(outcome.failure) !== wanted)
        return cannotTell(outcome) ? 'inconclusive' : 'failed in another way';
      failures.set(steps, outcome);
      return 'failed';
    },
    key: (steps) =>
      steps
        .map(({ step, waited, type }, index) => (type === 'fault' ? writeJson(steps[index]) : [step, waited]))
        .join(),
    describe: (steps) => `${steps.length} step${steps.length === 1 ? '' : 's'}`,
    list: (steps) => [
      ...stepsOf(failures.get(steps)?.events ?? []).map(describeStep),
      'then heal, start any other clients one by one, and deliver the rest in the order sent',
    ],
    render: ({ best, trials, failed, of }) => [
      { ...header, shrunk: { from: whole.length, trials, failed, of } },
      ...(failures.get(best) as Outcome).events,
    ],
    replayOptions: { allowCommands: options.allowCommands },
  });
}

export function reportExploration(file: string, { out }: { out?: string }): number {
  const recording = readRecording(file, openLog({ timed: false }).warn);
  if (out === undefined) print(...diagramText(file, recording));
  else {
    saveFile(out, diagramPage(file, recording));
    print(`report: ${out}`);
  }
  return 0;
}

function cannotTell({ failure }: Judged = {}): boolean {
  return failure?.kind === 'check' && failure.reason.endsWith(`status ${INCONCLUSIVE}`);
}

/** The drain delivers whatever a schedule leaves out, so the boldest cuts are all its steps, and all its faults. */
function* fewerSteps(steps: Step[]): Candidates<Step[]> {
  if (steps.length === 0 || (yield [])) return;
  const faultless = steps.filter(({ type }) => type !== 'fault');
  const isWorthTrying = faultless.length > 0 && faultless.length < steps.length;
  yield* removals(isWorthTrying && (yield faultless) ? faultless : steps);
}

function* fewerWaits(steps: Step[]): Candidates<Step[]> {
  let best = steps;
  for (const [index, step] of steps.entries()) {
    const candidate = best.with(index, { ...step, waited: undefined });
    if (step.waited && (yield candidate)) best = candidate;
  }
}

function subjectOf(
  file: string,
  recording: Recording,
  options: Omit<ReplayOptions, 'logFormat'>,
): Promise<Subject> {
  const { check, reset, junit, checkTimeout, importModule, trailing } = options;
  const given = {
    check,
    reset,
    junit,
    'check-timeout': checkTimeout,
    'import-module': importModule,
    ' COMMAND': trailing,
  };
  const needless = Object.entries(given).find(([, value]) => value !== undefined)?.[0];
  if (needless) {
    throw new InputError(
      `${file} is from gremlins explore, which starts afresh and has its own check. Leave out --${needless}`,
    );
  }
  if (!options.allowCommands) vouchFor(file, recording);
  return loadSubject(recording.system, recording.header.directory, () => `${file}:1`);
}
