import type { Fault } from '../core/context.ts';
import { runBareFaultsWith } from '../core/fault.ts';
import { validate, wholeNumber } from '../core/validate.ts';
import { openStateFolder } from '../healing/state-folder.ts';
import { writeLog } from '../host/stderr.ts';
import { narrate, textLine } from './log.ts';
import { chooseSeed, Run } from './run.ts';

export const seedSchema = wholeNumber('a whole number', 0, Number.MAX_SAFE_INTEGER);

/** Runs a fault that was called outside any scope, as in a test. It takes no signals and prints only warnings. */
export async function runBare(fault: Fault): Promise<unknown> {
  const { GREMLINS_SEED: seed } = process.env;
  const run = new Run(openStateFolder(), seed ? validate('GREMLINS_SEED', seedSchema, seed) : chooseSeed());
  run.subscribe((event) => {
    const line = event.type === 'log' || event.type === 'reverted' ? narrate(event) : undefined;
    if (line && line.level !== 'info') writeLog(`gremlins: ${textLine(line)}\n`);
  });
  const result = await run.execute((root) => root.run(fault));
  if (run.failure) throw run.failure.error;
  if (run.stoppedBy) throw new Error('the fault was ended early by `gremlins heal`');
  return result;
}

runBareFaultsWith(runBare);
