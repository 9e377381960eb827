import { constants } from 'node:os';
import { systemClock } from '../core/clock.ts';
import { formatDuration } from '../core/duration.ts';
import { isAbort, messageOf, UndoError } from '../core/errors.ts';
import { flushLog, writeLog } from '../host/stderr.ts';
import type { Operator, Result } from '../run/operator.ts';
import { INCONCLUSIVE } from '../run/verdict.ts';
import { type LogFormat, openLog, print, printJson } from './output.ts';

export const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** A terminal, sudo and npm may each pass on the same Ctrl-C. Within this many seconds they count as one. */
const ECHO = 1;

/** Gives `work` this process's terminal and signals, then prints its result and sets the exit status. */
export async function operate(
  { logFormat = 'text', dryRun }: { logFormat?: LogFormat; dryRun?: boolean },
  work: (operator: Operator) => Promise<Result>,
): Promise<void> {
  const isText = logFormat === 'text';
  const log = openLog({ format: logFormat, timed: !dryRun });
  const signals = new Signals(log.warn);
  // Keeps the process alive while a user's function waits for nothing but its signal.
  setInterval(() => {}, 2 ** 30);
  const result = await work({
    ...log,
    show: (lines) => isText && print(...lines),
    // Raw output would break a log of JSON lines.
    echo: isText ? writeLog : undefined,
    interruption: () => signals.next(),
    onCrash(listener) {
      process.on('uncaughtException', listener);
      return () => process.off('uncaughtException', listener);
    },
  })
    .catch((error: unknown): Result => {
      if (error instanceof UndoError) {
        log.error(`${error.message}. That change still stands. Try again with: gremlins heal`);
        return { status: 3 };
      }
      if (!isAbort(error)) throw error;
      log.error(`no verdict: ${messageOf(error)}`);
      return { status: signals.first ? 128 + constants.signals[signals.first] : INCONCLUSIVE };
    })
    .finally(log.close);
  await flushLog();
  if (result.json && !isText) [result.json].flat().forEach(printJson);
  else print(...(result.lines ?? []));
  process.exitCode = result.status;
}

/** Until it is first asked, a signal ends the process as usual: nothing has been changed, and a module may hang. */
class Signals {
  first: NodeJS.Signals | undefined;
  readonly #warn: (message: string) => void;
  #controller: AbortController | undefined;
  #firstAt = 0;

  constructor(warn: (message: string) => void) {
    this.#warn = warn;
  }

  next(): AbortSignal {
    if (!this.#controller) for (const name of SIGNALS) process.on(name, () => this.#receive(name));
    if (!this.#controller || this.#controller.signal.aborted) this.#controller = new AbortController();
    return this.#controller.signal;
  }

  #receive(name: NodeJS.Signals): void {
    const waited = systemClock.now() - this.#firstAt;
    if (this.first && waited < ECHO) return;
    if (name === 'SIGINT' && this.#controller?.signal.aborted) {
      this.#warn(
        `still undoing after ${formatDuration(waited)}; the watchdog will finish it. See: gremlins status`,
      );
      process.exit(130);
    }
    if (!this.first) [this.first, this.#firstAt] = [name, systemClock.now()];
    this.#controller?.abort(name);
  }
}
