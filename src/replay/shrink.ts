import { UndoError } from '../core/errors.ts';
import type { Verdict } from '../trace/events.ts';

/** A trial that fails in another way than the whole did shows nothing about that failure. */
export type TrialResult = Verdict | 'failed in another way';

export interface Pass<Value> {
  /** For progress, such as `removing faults`. */
  name: string;
  candidates(value: Value): Generator<Value, unknown, boolean>;
  /**
   * Marks a pass that changes timing, and so can leave a failure that only just happens. Its candidates
   * must fail twice in a row, and are taken back if the result then reproduces badly.
   */
  delicate?: boolean;
}

export interface Limits {
  /** All trials together, the confirmations and the repeats too. */
  maxTrials: number;
  /** Further tries of an inconclusive trial, and of one that passed once the failure is known to be flaky. */
  retries: number;
  /** How many times the result is run to see how often it reproduces. */
  repeat: number;
}

export interface Shrinking<Value> extends Limits {
  whole: Value;
  /** It must pass, or the failure has another cause. */
  empty?: Value;
  passes: readonly Pass<Value>[];
  trial(value: Value): Promise<TrialResult>;
  /** Equal for values that make the same trial. */
  key(value: Value): string;
  /** Such as `3 faults over 12s`. */
  describe(value: Value): string;
  /** Called with each new best, which has failed a trial, and once more at the end. */
  keep(result: Shrunk<Value>): void;
  progress(line: string): void;
  /** Ends the search with the best so far. A trial that it cuts short may throw, or return anything. */
  signal: AbortSignal;
}

export interface Shrunk<Value> {
  best: Value;
  trials: number;
  /** The result failed `failed` times `of` that many runs after it was chosen. */
  failed: number;
  of: number;
  /** Why the search ended before it had tried everything. */
  cutShort?: 'budget' | 'signal';
}

/** A result that reproduces less often than this is worth a step back. */
const RELIABLE = 0.8;
const STOPPED = new Error('the search was stopped');

/** Throws unless the whole fails and the empty one passes. Undefined when stopped before the whole had failed. */
export async function shrink<Value>(task: Shrinking<Value>): Promise<Shrunk<Value> | undefined> {
  const search = new Search(task);
  try {
    await search.run();
  } catch (error) {
    if (error !== STOPPED) throw error;
  }
  const { result } = search;
  if (result) task.keep(result);
  return result;
}

class Search<Value> {
  readonly #task: Shrinking<Value>;
  /** How often each candidate has not failed. */
  readonly #misses = new Map<string, number>();
  #best: { best: Value; failed: number; of: number } | undefined;
  /** The earlier bests that delicate passes have replaced, oldest first. */
  #sturdier: Value[] = [];
  #trials = 0;
  #flaky = false;
  #cutShort: Shrunk<Value>['cutShort'];

  constructor(task: Shrinking<Value>) {
    this.#task = task;
  }

  get result(): Shrunk<Value> | undefined {
    return this.#best && { ...this.#best, trials: this.#trials, cutShort: this.#cutShort };
  }

  get #value(): Value {
    return (this.#best as { best: Value }).best;
  }

  async run(): Promise<void> {
    const { passes, retries } = this.#task;
    await this.#confirm();
    const knewFlaky = this.#flaky;
    await this.#reduce(passes);
    await this.#settle();
    // Retrying every candidate would triple the cost of a failure that always happens, so the first round
    // trusts a pass. If the repeats show that it should not have, what it left is tried again.
    if (knewFlaky || !this.#flaky || retries === 0) return;
    const before = this.#value;
    await this.#reduce(passes.filter(({ delicate }) => !delicate));
    if (this.#value !== before) await this.#settle();
  }

  async #confirm(): Promise<void> {
    const { whole, empty, retries } = this.#task;
    const verdicts: TrialResult[] = [];
    while (verdicts.at(-1) !== 'failed') {
      if (verdicts.length > 2 * retries) {
        throw new Error(
          `the whole trace did not fail again (${verdicts.join(', ')}), so there is nothing to shrink. ` +
            'If the failure is rare, raise --retries',
        );
      }
      verdicts.push(await this.#try('the whole trace', whole));
    }
    this.#flaky = verdicts.some((verdict) => verdict !== 'failed' && verdict !== 'inconclusive');
    if (empty !== undefined) {
      let verdict: TrialResult = 'inconclusive';
      try {
        for (let tries = 0; verdict === 'inconclusive' && tries <= retries; tries++)
          verdict = await this.#try('the empty trace', empty);
      } catch (error) {
        if (error === STOPPED) this.#accept(whole);
        throw error;
      }
      if (verdict === 'failed' || verdict === 'inconclusive') {
        throw new Error(
          `the check ${verdict === 'failed' ? 'fails' : 'is inconclusive'} with no faults at all, so they ` +
            'cannot be shown to be the cause. See that the reset restores a healthy system',
        );
      }
    }
    this.#accept(whole);
  }

  async #reduce(passes: readonly Pass<Value>[]): Promise<void> {
    for (const pass of passes) {
      const candidates = pass.candidates(this.#value);
      for (let next = candidates.next(false); !next.done && !this.#cutShort; ) {
        const failed = await this.#fails(pass, next.value);
        if (failed) {
          this.#sturdier = pass.delicate ? [...this.#sturdier, this.#value] : [];
          this.#accept(next.value);
        }
        next = candidates.next(failed);
      }
    }
  }

  async #fails({ name, delicate }: Pass<Value>, candidate: Value): Promise<boolean> {
    const { key, retries, maxTrials, repeat } = this.#task;
    const id = key(candidate);
    let failures = 0;
    let inconclusive = 0;
    while ((this.#misses.get(id) ?? 0) <= (this.#flaky && !delicate ? retries : 0)) {
      // The repeats get their share of the budget, up to a quarter.
      if (this.#trials >= maxTrials - Math.min(repeat, Math.floor(maxTrials / 4))) {
        this.#cutShort = 'budget';
        break;
      }
      const verdict = await this.#try(name, candidate);
      if (verdict === 'failed') {
        if (++failures > (delicate ? 1 : 0)) return true;
      } else if (verdict !== 'inconclusive') this.#misses.set(id, (this.#misses.get(id) ?? 0) + 1);
      else if (++inconclusive > retries) this.#misses.set(id, Infinity);
    }
    return false;
  }

  /** Counts how often the best reproduces, and takes back delicate steps while that helps. */
  async #settle(): Promise<void> {
    let chosen = this.#best as { best: Value; failed: number; of: number };
    await this.#repeat(chosen);
    const share = ({ failed, of }: typeof chosen): number => failed / of;
    // One step back, and then all of them.
    for (const best of new Set([...this.#sturdier.slice(-1), ...this.#sturdier.slice(0, 1)])) {
      if (!(share(chosen) < RELIABLE) || this.#trials + this.#task.repeat > this.#task.maxTrials) break;
      const earlier = { best, failed: 0, of: 0 };
      await this.#repeat(earlier);
      if (share(earlier) <= share(chosen)) continue;
      chosen = earlier;
      this.#best = earlier;
      this.#task.keep(this.result as Shrunk<Value>);
    }
    this.#flaky ||= chosen.failed < chosen.of;
  }

  async #repeat(count: { best: Value; failed: number; of: number }): Promise<void> {
    while (count.of < this.#task.repeat) {
      if ((await this.#try('repeating the result', count.best)) === 'failed') count.failed++;
      count.of++;
    }
  }

  #accept(best: Value): void {
    this.#best = { best, failed: 0, of: 0 };
    this.#task.keep(this.result as Shrunk<Value>);
  }

  async #try(purpose: string, value: Value): Promise<TrialResult> {
    const { trial, describe, progress, signal, maxTrials } = this.#task;
    const stop = (reason: 'budget' | 'signal'): Error => {
      this.#cutShort = reason;
      return STOPPED;
    };
    if (signal.aborted) throw stop('signal');
    if (this.#trials >= maxTrials) throw stop('budget');
    const verdict = await trial(value).catch((error: unknown) => {
      // A change that could not be undone matters more than the interruption.
      throw signal.aborted && !(error instanceof UndoError) ? stop('signal') : error;
    });
    if (signal.aborted) throw stop('signal');
    progress(`trial ${++this.#trials}, ${purpose}: ${describe(value)}: ${verdict}`);
    return verdict;
  }
}
