import type { Context, Fault, RunOptions } from '../../core/context.ts';
import { isAbort, messageOf, SkipError } from '../../core/errors.ts';
import { type Blueprint, blueprintOf } from '../../core/faults/fault.ts';
import { missedBy } from '../../core/faults/trigger.ts';
import { isTraced, type Scope } from '../../core/scope.ts';
import type { Rule } from './rules.ts';

/** So many problems are logged in a minute. A peer that sends rubbish must not fill the disk. */
const LOGGED = 10;

/** A rule while it is in force in a proxy. */
export class ActiveRule<C extends Context> {
  readonly name: string;
  readonly fault: Fault<C>;
  readonly guarded: Blueprint<C>['guarded'];
  readonly scope: Scope;
  hits = 0;
  readonly #problem: (what: string) => void;
  #hasFailed = false;
  readonly #running = new Set<Fault>();

  constructor({ name, fault }: Rule<C>, scope: Scope, problem: (what: string) => void) {
    this.name = name;
    this.fault = fault;
    this.guarded = blueprintOf(fault)?.guarded;
    this.scope = scope;
    this.#problem = problem;
  }

  /** Each runs once at a time, or a burst of messages would start a process's worth of work for each. */
  readonly onHost = (fault: Fault, options: RunOptions): Promise<unknown> | undefined => {
    if (this.#running.has(fault)) return undefined;
    this.#running.add(fault);
    this.hits++;
    return this.scope.run(fault, options).finally(() => this.#running.delete(fault));
  };

  readonly failed = (error: unknown): void => {
    if (isAbort(error) || isTraced(error)) return;
    const reason = `${this.name}: ${messageOf(error)}`;
    // Once is enough to fail the run.
    if (this.#hasFailed) this.#problem(reason);
    else this.scope.record({ ...missedBy(error), reason });
    this.#hasFailed = !(error instanceof SkipError) || this.#hasFailed;
  };
}

/** Logs problems until the scope ends, and counts those that it leaves out. */
export function problemLog(scope: Scope): (what: string) => void {
  let since = scope.clock.now();
  let count = 0;
  const summarize = (): void => {
    if (count > LOGGED) scope.log.warn(`${count - LOGGED} more problems were not logged`);
    since = scope.clock.now();
    count = 0;
  };
  scope.defer(summarize);
  return (what) => {
    if (scope.clock.now() - since > 60) summarize();
    if (++count <= LOGGED) scope.log.warn(what.slice(0, 500));
  };
}
