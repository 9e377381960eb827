import { aborted } from '../clock.ts';
import type { Fault } from '../context.ts';
import { InputError } from '../errors.ts';
import type { Scope } from '../scope.ts';
import { ambient, notCalled } from './fault.ts';

/** How long a user's function may run on after its signal aborts, for its `finally` blocks. */
const GRACE = 2;

const unawaited = new WeakMap<Scope, Map<Promise<unknown>, string>>();

/** Calls a user's function: bare faults join its scope, slips are reported, and it cannot hold up healing. */
export async function callUserCode(scope: Scope, code: Fault): Promise<unknown> {
  const forgotten = new Map<Promise<unknown>, string>();
  unawaited.set(scope, forgotten);
  const result = await abandonable(scope, async () => ambient.run(scope, code, scope));
  if (typeof result === 'function') throw notCalled(result as Fault);
  const [name] = forgotten.values();
  if (name === undefined) return result;
  throw new InputError(`${name} was called without await, so it was cut short. Write: await ${name}()`);
}

/** Remembers a fault that a user's function started, until that function awaits it. */
export function expectAwait(scope: Scope, name: string, running: Promise<unknown>): Promise<unknown> {
  const forgotten = unawaited.get(scope);
  if (!forgotten) return running;
  const watched = new Watched((resolve, reject) => running.then(resolve, reject));
  watched.catch(() => {});
  watched.onAwait = () => forgotten.delete(watched);
  forgotten.set(watched, name);
  return watched;
}

/** `await` calls `then` on a subclass of Promise, though not on a plain one. */
class Watched extends Promise<unknown> {
  onAwait?: () => void;

  // biome-ignore lint/suspicious/noThenProperty: this is a promise
  override then<Value = unknown, Recovered = never>(
    onValue?: ((value: unknown) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Recovered | PromiseLike<Recovered>) | null,
  ): Promise<Value | Recovered> {
    this.onAwait?.();
    return super.then(onValue, onError);
  }
}

function abandonable(scope: Scope, work: () => Promise<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    let settled = false;
    let grace: AbortController | undefined;
    void aborted(scope.signal).then(() => {
      if (settled) return;
      grace = new AbortController();
      const giveUp = (): void => reject(scope.signal.reason);
      scope.clock.sleep(GRACE, grace.signal).then(giveUp, giveUp);
    });
    const settle =
      (finish: (outcome: unknown) => void) =>
      (outcome: unknown): void => {
        settled = true;
        finish(outcome);
        grace?.abort();
      };
    work().then(settle(resolve), settle(reject));
  });
}
