import { formatDuration } from '../core/duration.ts';
import { isAbort, messageOf, UndoError } from '../core/errors.ts';
import type { RunEvent } from '../core/events.ts';
import { validate } from '../core/validate.ts';
import type { ExploreResult } from '../explore/index.ts';
import { search } from '../explore/search.ts';
import { showCommand } from '../host/processes/launch.ts';
import { seedSchema } from '../run/bare.ts';
import type { ExploreCommandOptions } from './explore.ts';
import { type LogFormat, openLog, print, printJson, table } from './output.ts';
import { onSignals, statusFor } from './signals.ts';

export function runExplore(config: string, options: ExploreCommandOptions): Promise<number> {
  const seed = options.seed === undefined ? undefined : validate('--seed', seedSchema, options.seed);
  return asCommand(options.logFormat, async (running) => {
    const result = await search(config, { ...running, seed, out: options.out });
    if (options.logFormat === 'json') printJson(result);
    else print(...summaryOf(result));
    return result.failure ? 1 : 0;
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
    if (!(error instanceof UndoError) && !(received && isAbort(error))) throw error;
    log.error(messageOf(error));
    return received && isAbort(error) ? statusFor(received) : 3;
  } finally {
    release();
    log.close();
  }
}

function summaryOf({ seed, out, iterations, steps, seconds, faults, failure }: ExploreResult): string[] {
  const effort = `${steps} steps in ${formatDuration(seconds)}`;
  const strikes = table(
    Object.entries(faults).map(([name, count]) => [name, `${count} struck`]),
    '  ',
  );
  if (!failure)
    return [
      `passed: ${iterations} iterations, ${effort}`,
      ...strikes,
      `seed: ${seed}`,
      `trace: ${out}/trace.jsonl`,
    ];
  return [
    `failed in iteration ${iterations}, after ${effort}: ${failure.reason}`,
    ...failure.output.map((line) => `  ${line}`),
    `reproduced: ${failure.replays > 0 ? `${failure.reproduced} of ${failure.replays} replays` : 'not measured'}`,
    `seed: ${seed}`,
    `logs: ${out}`,
    `trace: ${failure.trace}`,
    `replay: ${showCommand(['gremlins', 'replay', failure.trace])}`,
  ];
}
