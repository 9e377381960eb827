// Keeps a user's code that hangs or crashes from taking the run with it.

import { AsyncLocalStorage } from 'node:async_hooks';

/** Takes the uncaught errors of all that is started under it, which would otherwise fail the run. */
export const crashHandler = new AsyncLocalStorage<(error: unknown) => void>();

/** What `work` comes to, or an error with that message once the seconds have passed. The work is left running. */
export function withTimeout<Value>(
  seconds: number,
  message: string,
  work: () => Value,
): Promise<Awaited<Value>> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(message)), Math.min(seconds * 1000, 2 ** 31 - 1));
    (async () => resolve(await work()))()
      .catch(reject)
      .finally(() => clearTimeout(timer));
  });
}
