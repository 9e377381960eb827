import { setImmediate } from 'node:timers/promises';
import { duration } from '../../src/core/duration.ts';
import { defineFault } from '../../src/core/faults/define.ts';
import { Scope } from '../../src/core/scope.ts';
import { options, parsed } from '../../src/core/validate.ts';

/** Runs `body` in a root scope whose clock jumps to the next timer whenever all is quiet. */
export async function virtualRun(body, { seed = 1, stopAt = Infinity } = {}) {
  let now = 0;
  const timers = new Set();
  const events = [];
  const listeners = new Set([(event) => events.push(event)]);
  const stop = new AbortController();
  const result = { events, value: undefined, error: undefined, failure: undefined, endedAt: undefined };
  const runtime = {
    seed,
    exports: new Map(),
    interruption: stop.signal,
    get failure() {
      return result.failure && { error: result.failure };
    },
    clock: {
      now: () => now,
      sleep: (seconds, signal) =>
        new Promise((resolve, reject) => {
          signal?.throwIfAborted();
          const timer = { at: now + seconds, resolve };
          timers.add(timer);
          signal?.addEventListener('abort', () => timers.delete(timer) && reject(signal.reason));
        }),
    },
    journal: {
      newId: () => String(events.length),
      neighbours: () => ({ others: () => [] }),
      add: () => ({
        notes: {},
        note() {},
        hold() {},
        isOurs: () => true,
        reapply: async (apply) => apply(),
        end: async (revert) => revert(),
      }),
    },
    record(path, event) {
      for (const listener of listeners) listener({ at: now, path, ...event });
    },
    subscribe: (listener) => listeners.add(listener) && (() => listeners.delete(listener)),
    admit() {},
    fail(error) {
      result.failure ??= error;
      stop.abort();
    },
  };
  if (stopAt < Infinity) timers.add({ at: stopAt, resolve: () => stop.abort() });
  Scope.root(runtime, stop.signal, body)
    .then(
      (value) => Object.assign(result, { value }),
      (error) => Object.assign(result, { error }),
    )
    .then(() => Object.assign(result, { endedAt: now }));
  for (await setImmediate(); result.endedAt === undefined; await setImmediate()) {
    const [next] = [...timers].sort((a, b) => a.at - b.at);
    if (!next) throw new Error('the run waits for nothing');
    timers.delete(next);
    now = next.at;
    next.resolve();
  }
  return result;
}

const anything = parsed('anything', (value) => value);

/** A built-in that changes nothing. `failAt` names the step that throws. */
export const mark = defineFault({
  name: 'mark',
  summary: 'For tests.',
  parameters: options({ label: anything, duration, failAt: anything.optional() }),
  positional: (label, duration, failAt) => ({ label, duration, failAt }),
  effect: {
    kind: 'mark',
    namespaces: [],
    prepare: (state) => ({ state, summary: state.label, hits: [], duration: state.duration }),
    ...Object.fromEntries(
      ['apply', 'verify', 'revert'].map((step) => [
        step,
        ({ label, failAt }) => {
          if (failAt === step) throw new Error(`${label} failed to ${step}`);
        },
      ]),
    ),
  },
});

/** Such as `['+a 0', '-a 5']`: when each effect took hold and ended. */
export function timeline({ events }) {
  const signs = { applied: '+', reverted: '-' };
  return events
    .filter(({ type }) => type in signs)
    .map(({ type, summary, at }) => `${signs[type]}${summary} ${at}`);
}
