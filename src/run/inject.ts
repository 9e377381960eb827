import type { Fault, Profile } from '../core/context.ts';
import { InputError } from '../core/errors.ts';
import { type Preview, preview, previewProfile, problemsIn } from '../core/faults/dry-run.ts';
import { during } from '../core/faults/during.ts';
import { blueprintOf, nameOf } from '../core/faults/fault.ts';
import { all } from '../core/faults/metafaults.ts';
import { isTrigger, runProfile } from '../core/faults/trigger.ts';
import type { Scope } from '../core/scope.ts';
import { isHalted } from '../healing/control.ts';
import { foreground } from './commands/foreground.ts';
import { dryRun } from './dry-run.ts';
import { resolveFault, resolveProfile, traced } from './modules/expressions.ts';
import { loadModules } from './modules/load.ts';
import type { Operator, Result } from './operator.ts';
import { limitOf, type SessionOptions } from './options.ts';
import type { Run } from './run.ts';
import { runSummarized } from './summary.ts';

export interface InjectOptions extends SessionOptions {
  importModule?: string[];
  fault?: string[];
  profile?: string[];
  for?: string;
  until?: string;
  failFast?: boolean;
  dryRun?: boolean;
}

/** Runs the faults of `-f`, or the profiles of `-p`. */
export async function runExpressions(
  options: InjectOptions,
  operator: Operator,
  trailing?: string[],
): Promise<Result> {
  const { fault: faultTexts, profile: profileTexts } = options;
  if (faultTexts && profileTexts)
    throw new InputError('-f runs faults once and -p runs a profile: give one of them, not both');
  if (!faultTexts && !profileTexts)
    throw new InputError('nothing to run: give -f FAULT or -p PROFILE. To see what there is: gremlins list');
  if (profileTexts && trailing)
    throw new InputError('-- COMMAND goes with -f. To end a profile in time, give it --for');
  const limit = limitOf(options);
  const command = trailing && foreground(trailing);
  const modules = await loadModules(options.importModule ?? []);
  const expressions: string[] = [];

  if (profileTexts) {
    const profile: Profile = [];
    for (const text of profileTexts)
      await traced(text, expressions, async () => profile.push(...(await resolveProfile(text, modules))));
    if (options.dryRun)
      return dryRun({ ...options, modules }, operator, (root) => previewProfile(root, profile));
    const passive = !profile.some(runsFaults);
    return runSummarized(
      { ...options, modules, expressions, limit, passive, daemon: true },
      operator,
      (root, run) => serve(root, run, profile),
    );
  }
  const given: Fault[] = [];
  for (const text of faultTexts as string[])
    await traced(text, expressions, () => given.push(resolveFault(text, modules)));
  const faults = command ? [during(given.length > 1 ? all(...given) : (given[0] as Fault), command)] : given;
  if (options.dryRun) {
    return dryRun({ ...options, modules }, operator, async (root) => {
      const previews: Preview[] = [];
      for (const fault of faults) previews.push(await preview(root, fault));
      return previews;
    });
  }
  return runSummarized({ ...options, modules, expressions, limit, trailing }, operator, async (root, run) => {
    const waiting = [...faults];
    root.defer(() => {
      if (run.stoppedBy === 'time' && waiting[0])
        root.record({ type: 'inconclusive', reason: `--for ran out before ${nameOf(waiting[0])} had begun` });
    });
    while (waiting.length > 0 && !root.signal.aborted) await root.run(waiting.shift() as Fault);
  });
}

/** A window's parts are triggers. */
function runsFaults(trigger: Fault<never>): boolean {
  return (blueprintOf(trigger)?.parts ?? []).some(({ fault }) => !isTrigger(fault) || runsFaults(fault));
}

async function serve(root: Scope, run: Run, profile: Profile): Promise<void> {
  run.journal.watchdog.start();
  if (isHalted(run.journal.folder))
    root.log.warn('injection is halted on this host, so every fault is skipped until: gremlins resume');
  const names = new Map<string, Set<string>>();
  for (const { name, problem } of problemsIn(await previewProfile(root, profile)))
    names.set(problem, (names.get(problem) ?? new Set()).add(name));
  for (const [problem, faults] of names)
    root.log.warn(`${[...faults].join(', ')} could not run now: ${problem}`);
  await runProfile(root, profile);
}
