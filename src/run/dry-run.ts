import { type Preview, problemsIn } from '../core/faults/dry-run.ts';
import { Scope } from '../core/scope.ts';
import { isHalted } from '../healing/control.ts';
import { existingStateFolder, stateFolderPath } from '../healing/state-folder.ts';
import { exportedFaults, type Module } from './modules/load.ts';
import type { Operator, Result } from './operator.ts';
import { type SessionOptions, seedOf } from './options.ts';
import { Run } from './run.ts';

/** Lists what `look` finds, with no journal, trace or watchdog. The status is 1 if something could not work. */
export async function dryRun(
  options: SessionOptions & { modules?: Module[] },
  operator: Operator,
  look: (root: Scope) => Promise<Preview[]>,
): Promise<Result> {
  const run = new Run(
    existingStateFolder() ?? stateFolderPath(),
    seedOf(options),
    exportedFaults(options.modules ?? []),
  );
  run.subscribe(operator.event);
  if (isHalted(run.journal.folder))
    operator.warn('injection is halted on this host, so none of this would run until: gremlins resume');
  const previews = await Scope.root(run, new AbortController().signal, look);
  return {
    status: problemsIn(previews).length > 0 ? 1 : 0,
    json: { seed: run.seed, faults: previews },
    lines: [
      ...previews.flatMap((each) => outline(each, '')),
      `seed: ${run.seed}`,
      'dry run: nothing was changed',
    ],
  };
}

function outline({ name, note, steps, problem, parts }: Preview, indent: string): string[] {
  const [first, ...details] = problem ? [`would fail: ${problem}`] : steps;
  return [
    `${indent}${name}${note ? ` (${note})` : ''}${first ? `: ${first}` : ''}`,
    ...details.map((detail) => `${indent}    ${detail}`),
    ...parts.flatMap((part) => outline(part, `${indent}  `)),
  ];
}
