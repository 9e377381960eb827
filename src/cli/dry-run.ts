import { Scope } from '../core/scope.ts';
import { problemsIn, type Survey } from '../core/survey.ts';
import { isHalted } from '../healing/control.ts';
import { existingStateFolder, stateFolderPath } from '../healing/state-folder.ts';
import { Run } from '../run/run.ts';
import { exportedFaults, type Module } from './modules.ts';
import { openLog, print, printJson } from './output.ts';
import { type SessionOptions, seedOf } from './session.ts';

/** Prints what `look` finds, with no journal, trace or watchdog. Returns 1 if something could not work. */
export async function dryRun(
  options: SessionOptions & { modules?: Module[] },
  look: (root: Scope) => Promise<Survey[]>,
): Promise<number> {
  const run = new Run(
    existingStateFolder() ?? stateFolderPath(),
    seedOf(options),
    exportedFaults(options.modules ?? []),
  );
  run.subscribe(openLog({ format: options.logFormat, timed: false }).event);
  if (isHalted(run.journal.folder))
    run.record('', {
      type: 'log',
      level: 'warn',
      message: 'injection is halted on this host, so none of this would run until: gremlins resume',
    });
  const surveys = await Scope.root(run, new AbortController().signal, look);
  if (options.logFormat === 'json') printJson({ seed: run.seed, faults: surveys });
  else
    print(
      ...surveys.flatMap((survey) => outline(survey, '')),
      `seed: ${run.seed}`,
      'dry run: nothing was changed',
    );
  return problemsIn(surveys).length > 0 ? 1 : 0;
}

function outline({ name, note, steps, problem, parts }: Survey, indent: string): string[] {
  const [first, ...details] = problem ? [`would fail: ${problem}`] : steps;
  return [
    `${indent}${name}${note ? ` (${note})` : ''}${first ? `: ${first}` : ''}`,
    ...details.map((detail) => `${indent}    ${detail}`),
    ...parts.flatMap((part) => outline(part, `${indent}  `)),
  ];
}
