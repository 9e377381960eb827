import { formatDuration } from '../core/duration.ts';
import { isAbort, messageOf, UndoError } from '../core/errors.ts';
import type { RunEvent } from '../core/events.ts';
import { validate } from '../core/validate.ts';
import type { ExploreResult } from '../explore/index.ts';
import { ORDERLY, search } from '../explore/search.ts';
import { showCommand } from '../host/processes/launch.ts';
import { seedSchema } from '../run/bare.ts';
import { describeJudgement, INCONCLUSIVE } from '../verdict/verdict.ts';
import type { ExploreCommandOptions } from './explore.ts';
import { type LogFormat, openLog, print, printJson, table } from './output.ts';
import { onSignals, statusFor } from './signals.ts';

export function runExplore(config: string, options: ExploreCommandOptions): Promise<number> {
  const seed = options.seed === undefined ? undefined : validate('--seed', seedSchema, options.seed);
  return asCommand(options.logFormat, async (running) => {
    const result = await search(config, { ...running, seed, out: options.out });
    if (options.logFormat === 'json') printJson(result);
    else print(...summaryOf(result));
    return result.status;
  });
}

/** Gives `body` a log and the process's signals. Returns the exit status. */
export async function asCommand(
  format: LogFormat,
  body: (running: { signal: AbortSignal; onEvent(event: RunEvent): void }) => Promise<number>,
): Promise<number> {
  const log = openLog({ format });
  const stop = new AbortController();
  let received: NodeJS.Signals | undefined;
  const release = onSignals((name) => {
    // A user's scheduler may never return. The keeper and the watchdog clean up after an exit.
    if (!received) setTimeout(() => process.exit(statusFor(name)), 15_000).unref();
    received ??= name;
    stop.abort();
  });
  try {
    return await body({ signal: stop.signal, onEvent: log.event });
  } catch (error) {
    if (!(error instanceof UndoError) && !isAbort(error)) throw error;
    log.error(`${isAbort(error) ? 'no verdict: ' : ''}${messageOf(error)}`);
    if (!isAbort(error)) return 3;
    return received ? statusFor(received) : INCONCLUSIVE;
  } finally {
    release();
    log.close();
  }
}

function summaryOf(result: ExploreResult): string[] {
  const { seed, out, iterations, steps, seconds, faults, failure, status } = result;
  const effort = `${steps} steps in ${formatDuration(seconds)}`;
  const strikes = table(
    Object.entries(faults).map(([name, count]) => [name, `${count} struck`]),
    '  ',
  );
  if (!failure)
    return [
      status === 0 ? `passed: ${iterations} iterations, ${effort}` : describeJudgement(result),
      ...strikes,
      `seed: ${seed}`,
      `trace: ${out}/trace.jsonl`,
    ];
  return [
    iterations === 0
      ? `failed in ${ORDERLY}: ${failure.reason}. Nothing was explored: mend the config, the check or the system first`
      : `failed in iteration ${iterations}, after ${effort}: ${failure.reason}`,
    ...failure.output.map((line) => `  ${line}`),
    `reproduced: ${failure.replays > 0 ? `${failure.reproduced} of ${failure.replays} replays` : 'not measured'}`,
    `seed: ${seed}`,
    `logs: ${out}`,
    `trace: ${failure.trace}`,
    `replay: ${showCommand(['gremlins', 'replay', failure.trace])}`,
  ];
}
