import { EndedError } from '../core/errors.ts';
import type { RunEvent } from '../core/events.ts';
import type { Scope } from '../core/scope.ts';
import { openStateFolder } from '../healing/state-folder.ts';
import { Run } from '../run/run.ts';
import { type Iterate, openIterations } from './iteration.ts';
import type { Subject } from './plan.ts';

export interface Running {
  seed: number;
  signal?: AbortSignal;
  onEvent?(event: RunEvent): void;
}

/** Runs iterations inside a run of their own. Rejects with an `AbortError` if it was stopped. */
export async function withIterations<Result>(
  subject: Subject,
  { seed, signal, onEvent }: Running,
  body: (iterate: Iterate, root: Scope, run: Run) => Promise<Result>,
): Promise<Result> {
  const run = new Run(openStateFolder(), seed);
  if (onEvent) run.subscribe(onEvent);
  const stop = (): void => run.stop('signal');
  signal?.throwIfAborted();
  signal?.addEventListener('abort', stop);
  const result = await run.execute(async (root) => body(await openIterations(root, subject), root, run));
  signal?.removeEventListener('abort', stop);
  if (run.failure) throw run.failure.error;
  if (result === undefined)
    throw new EndedError(run.stoppedBy === 'heal' ? 'stopped by gremlins heal' : 'interrupted');
  return result;
}
