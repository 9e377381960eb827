import { resolve } from 'node:path';
import { systemClock } from '../core/clock.ts';
import { period } from '../core/duration.ts';
import { UndoError } from '../core/errors.ts';
import { validate, wholeNumber } from '../core/validate.ts';
import { type Judged, replayCommand } from '../trace/replay-command.ts';
import { checkOutput, saveTrace } from '../trace/save.ts';
import { type Shrinking, type Shrunk, shrink } from '../trace/shrink.ts';
import { INCONCLUSIVE } from '../verdict/verdict.ts';
import { openLog, print, printJson } from './output.ts';
import type { ShrinkOptions } from './shrink.ts';
import { onSignals, statusFor } from './signals.ts';

export interface ShrinkTask<Value>
  extends Pick<Shrinking<Value>, 'whole' | 'empty' | 'passes' | 'key' | 'describe'> {
  /** Must end soon, with all healed, when the signal aborts. */
  trial(value: Value, signal: AbortSignal): ReturnType<Shrinking<Value>['trial']>;
  /** The lines of the output file. `best` has failed a trial. */
  render(result: Shrunk<Value>): object[];
  /** Lines that show the result. */
  list?(value: Value): string[];
  /** What `gremlins replay FILE` needs besides. */
  replayOptions?: Judged;
}

/** Runs a search as a command: with its limits, signals, progress, output file and summary. Returns the exit status. */
export async function runShrink<Value>(
  file: string,
  options: ShrinkOptions,
  task: ShrinkTask<Value>,
): Promise<number> {
  const limits = {
    maxTrials: validate('--max-trials', wholeNumber('a number of trials', 2, 1e6), options.maxTrials),
    retries: validate('--retries', wholeNumber('a whole number', 0, 100), options.retries),
    repeat: validate('--repeat', wholeNumber('a whole number', 0, 1000), options.repeat),
  };
  const time = options.for === undefined ? undefined : validate('--for', period, options.for);
  const out = outputOf(file, options);
  checkOutput('--out', out, 'trace', [file]);

  const log = openLog({ format: options.logFormat });
  const stop = new AbortController();
  const { signal } = stop;
  let received: NodeJS.Signals | undefined;
  const release = onSignals((name) => {
    received ??= name;
    stop.abort();
  });
  if (time !== undefined)
    systemClock.sleep(time, signal).then(
      () => stop.abort(),
      () => {},
    );
  let saved = false;
  let unhealed = false;
  const result = await shrink({
    ...task,
    ...limits,
    signal,
    trial: (value) => task.trial(value, signal),
    progress: log.info,
    keep(best) {
      saveTrace(out, task.render(best));
      saved = true;
    },
  })
    .catch((error: unknown) => {
      if (saved) log.info(`the best result so far is in ${out}`);
      if (!(error instanceof UndoError)) throw error;
      log.error(`${error.message}. That change still stands. Try again with: gremlins heal`);
      unhealed = true;
      return undefined;
    })
    .finally(() => {
      release();
      stop.abort();
    });

  if (unhealed) return 3;
  const status = received ? statusFor(received) : result ? 0 : INCONCLUSIVE;
  if (!result) {
    log.error('stopped before the whole trace had been seen to fail, so nothing was written');
    return status;
  }
  const { best, trials, failed, of } = result;
  const stoppedBy =
    received ?? (result.cutShort && (result.cutShort === 'budget' ? '--max-trials' : '--for'));
  const [from, to] = [task.describe(task.whole), task.describe(best)];
  const replay = replayCommand(out, task.replayOptions);
  if (options.logFormat === 'json') printJson({ from, to, trials, failed, of, stoppedBy, out, replay });
  else
    print(
      `shrunk from ${from} to ${to} in ${trials} trials`,
      ...(task.list?.(best) ?? []).map((line) => `  ${line}`),
      ...(stoppedBy ? [`stopped early by ${stoppedBy}: shrinking the result may take it further`] : []),
      of > 0 ? `reproduced: ${failed} of ${of} times` : 'reproduced: not measured',
      `trace: ${out}`,
      `replay: ${replay}`,
    );
  return status;
}

export function outputOf(file: string, { out }: ShrinkOptions): string {
  return resolve(out ?? `${file.replace(/\.jsonl$/, '')}.shrunk.jsonl`);
}
