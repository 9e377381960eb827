import type { Clock } from '../../core/clock.ts';
import type { Context, Fault, Logger, RunOptions } from '../../core/context.ts';
import type { Duration } from '../../core/duration.ts';
import type { EventBody } from '../../core/events.ts';
import { blueprintOf, notCalled } from '../../core/faults/fault.ts';
import type { Random } from '../../core/random.ts';
import type { Scope } from '../../core/scope.ts';

/** A rule in force, as the contexts that it is run on see it. */
export interface Setting {
  readonly scope: Scope;
  random(): Random;
  /** Runs a fault that acts on the machine, and so needs a scope and the journal. */
  onHost(fault: Fault, options: RunOptions): unknown;
}

/** An occasion that comes too often for a scope of its own. It stays synchronous when its fault does. */
export abstract class LightContext<Kind extends Setting = Setting> implements Context {
  protected setting: Kind;

  constructor(setting: Kind) {
    this.setting = setting;
  }

  get scope(): Scope {
    return this.setting.scope;
  }

  get signal(): AbortSignal {
    return this.scope.signal;
  }

  get path(): string {
    return this.scope.path;
  }

  get random(): Random {
    return this.setting.random();
  }

  get clock(): Clock {
    return this.scope.clock;
  }

  get log(): Logger {
    return this.scope.log;
  }

  sleep(duration: Duration): Promise<void> {
    return this.scope.sleep(duration);
  }

  run(fault: Fault<this>, options?: RunOptions): unknown {
    const blueprint = blueprintOf(fault);
    if (blueprint?.builtin)
      return this.setting.onHost(fault as Fault, { onHold: () => this.tookHold(), ...options });
    const result = blueprint ? blueprint.body(this) : fault(this);
    if (typeof result === 'function') throw notCalled(result as Fault);
    return result;
  }

  /** What was done is traced, but not each time that a condition failed to hold. */
  record(event: EventBody): void {
    if (event.type !== 'decision') this.scope.record(event);
  }

  tookHold(): void {}
}
