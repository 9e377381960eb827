import { setMaxListeners } from 'node:events';
import { systemClock } from '../core/clock.ts';
import type { Fault, Runtime } from '../core/context.ts';
import { EndedError, isAbort, SkipError, UndoError } from '../core/errors.ts';
import type { EventBody, RunEvent } from '../core/events.ts';
import { runEpilogue } from '../core/faults/trigger.ts';
import { Scope } from '../core/scope.ts';
import { isHalted, type Registration, registerRun } from '../healing/control.ts';
import { newId, RunJournal } from '../healing/journal.ts';
import { heal } from '../healing/recovery.ts';
import { builtinEffect } from '../trace/builtins.ts';

/** One run on this machine: the core's runtime, with a journal, a watchdog and an ear for `heal`. */
export class Run implements Runtime {
  readonly id = newId();
  readonly seed: number;
  readonly clock = systemClock;
  readonly journal: RunJournal;
  readonly exports: ReadonlyMap<string, Fault>;
  /** Why it ended early, if it did: `heal`, a signal's name, or whatever else `stop` was given. */
  stoppedBy: string | undefined;
  /** What made it fail. A failed undo outranks any other error. */
  failure: { error: unknown } | undefined;
  /** Whether a fault was refused, as injection was halted. */
  wasHalted = false;
  readonly #interruption = new AbortController();
  readonly interruption: AbortSignal = this.#interruption.signal;
  readonly #began = systemClock.now();
  readonly #controller = new AbortController();
  readonly #listeners = new Set<(event: RunEvent) => void>();
  #registration: Registration | undefined;

  constructor(folder: string, seed: number, exports: ReadonlyMap<string, Fault> = new Map()) {
    setMaxListeners(0, this.interruption);
    this.seed = seed;
    this.exports = exports;
    this.journal = new RunJournal(folder, () => this.admit());
  }

  record(path: string, body: EventBody): void {
    const event = { at: Math.round((this.clock.now() - this.#began) * 1e4) / 1e4, path, ...body };
    for (const listener of this.#listeners) listener(event);
  }

  subscribe(listener: (event: RunEvent) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  admit(): void {
    if (this.#registration?.isDismissed()) this.stop('heal');
    if (this.#controller.signal.aborted) throw new EndedError('the run is ending');
    if (!isHalted(this.journal.folder)) return;
    this.wasHalted = true;
    throw new SkipError('injection is halted on this host. Allow it again with: gremlins resume');
  }

  fail(error: unknown): void {
    const outranks = error instanceof UndoError && !(this.failure?.error instanceof UndoError);
    if (!this.failure || outranks) this.failure = { error };
    this.#interruption.abort();
    this.#controller.abort();
  }

  stop(reason: string): void {
    if (this.stoppedBy === undefined || this.stoppedBy === 'time') this.stoppedBy = reason;
    if (reason !== 'time') this.#interruption.abort();
    this.#controller.abort();
  }

  /** Sweeps up after earlier runs, runs `body`, and undoes all that it did. Errors end up in `failure`. */
  async execute<Result>(body: (root: Scope) => Result | Promise<Result>): Promise<Result | undefined> {
    try {
      this.#registration = registerRun(this.journal.folder, this.id, () => this.stop('heal'));
      return await Scope.root(this, this.#controller.signal, async (root) => {
        await this.#sweep(root);
        return body(root);
      });
    } catch (error) {
      if (!(isAbort(error) && this.#controller.signal.aborted)) this.fail(error);
      return undefined;
    } finally {
      await runEpilogue(this, false).catch((error: unknown) => this.fail(error));
      if (this.#registration?.isDismissed()) this.stop('heal');
      this.#registration?.close();
      this.journal.watchdog.stop();
    }
  }

  async #sweep({ log }: Scope): Promise<void> {
    const { healed, failed } = await heal(this.journal.folder, {
      which: 'orphans',
      noRetries: true,
      effectOf: builtinEffect,
      log,
    });
    for (const { summary } of healed) log.warn(`healed what an earlier run left: ${summary}`);
    for (const { problem } of failed) log.warn(`could not heal what an earlier run left: ${problem}`);
  }
}
