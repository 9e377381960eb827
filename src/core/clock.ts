import { setTimeout } from 'node:timers/promises';

export interface Clock {
  /** Seconds on a clock that never steps, and that all processes of one boot share. */
  now(): number;
  /** Rejects with the signal's reason when that aborts. */
  sleep(seconds: number, signal?: AbortSignal): Promise<void>;
}

// Node fires a longer timer at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Number(process.hrtime.bigint()) / 1e9,
  async sleep(seconds, signal) {
    signal?.throwIfAborted();
    const end = systemClock.now() + seconds;
    for (let left = seconds; left > 0; left = end - systemClock.now()) {
      await setTimeout(Math.min(Math.ceil(left * 1000), LONGEST_TIMER_MS), undefined, { signal }).catch(() =>
        signal?.throwIfAborted(),
      );
    }
  },
};

/** Asks again, ever more slowly, until the answer is truthy. Gives undefined when the time runs out. */
export async function poll<Answer>(
  ask: () => Answer | Promise<Answer>,
  seconds: number,
  signal?: AbortSignal,
): Promise<Answer | undefined> {
  const end = systemClock.now() + seconds;
  for (let pause = 0.001; ; pause = Math.min(pause * 1.5, 0.05)) {
    const late = systemClock.now() >= end;
    const answer = await ask();
    if (answer) return answer;
    if (late) return undefined;
    await systemClock.sleep(pause, signal);
  }
}

/** Resolves when the signal aborts. */
export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve(), { once: true });
  });
}

/** Calls `action` after that many seconds, unless the signal aborts first. */
export function after(seconds: number, signal: AbortSignal, action: () => void): void {
  systemClock.sleep(seconds, signal).then(action, () => {});
}
