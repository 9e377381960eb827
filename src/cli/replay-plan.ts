import { existsSync } from 'node:fs';
import type { Fault } from '../core/context.ts';
import { stateFolderPath } from '../healing/state-folder.ts';
import { claimOf } from '../trace/claims.ts';
import { builtinFrom, choose, present, riskOfCheck, risksOf, timingOf } from '../trace/rebuild.ts';
import type { Recorded, Recording } from '../trace/recording.ts';
import type { Step } from '../trace/replay.ts';
import type { Schedule, Timing } from '../trace/schedule.ts';
import { sealChecker, unvouched } from '../trace/seal.ts';
import { exportedFaults, loadModule, loadModules, type Module } from './modules.ts';

export interface PlanOptions {
  importModule?: string[];
  allowCommands?: boolean;
  /** Gives the verdict, so that the trace's own health check can be done without. */
  check?: string;
  /** Lists what is not trusted, in place of refusing it. */
  dryRun?: boolean;
}

export interface ReplayPlan {
  schedule: Schedule<Step>;
  modules: Module[];
  /** Empty, except in a dry run. */
  refused: (Timing & { recorded: Recorded; risks: string[] })[];
  /** The health check that failed the run, if it can be repeated. */
  unhealthy?: Recording['unhealthy'] & { check: string | string[] };
}

/**
 * Decides what a trace may do, and only then loads and builds it. Names what cannot be repeated. A trace
 * that this user made is replayed from the folder in which it was made, so resolve paths before this.
 */
export async function planReplay(
  recording: Recording,
  options: PlanOptions,
  warn: (message: string) => void,
): Promise<ReplayPlan> {
  const { header, file, faults, length } = recording;
  const modules = await loadModules(options.importModule ?? []);
  const given = exportedFaults(modules);
  const isSealed = sealChecker();
  let own = false;
  const isTrusted = (event: Recorded['start'] | NonNullable<Recording['unhealthy']>): boolean => {
    const claim = claimOf(event, header);
    const sealed = Boolean(claim) && isSealed(claim, event.seal);
    own ||= sealed;
    return !claim || sealed || options.allowCommands === true;
  };
  const isGiven = ({ start }: Recorded): boolean => !start.builtin && given.has(start.export ?? '');
  const isAllowed = (fault: Recorded): boolean => isGiven(fault) || isTrusted(fault.start);
  const { unhealthy } = recording;
  const watched = unhealthy?.check !== undefined && isTrusted(unhealthy);
  // Without the check that failed it, the replay of a failure would pass.
  const needed = unhealthy?.check && !watched && options.check === undefined ? unhealthy.check : undefined;
  const refuse = (chosen: Recorded[]): void => {
    const risks = chosen.flatMap((fault) => (isAllowed(fault) ? [] : risksOf(fault, header.modules)));
    if (needed) risks.push(`${riskOfCheck(needed)}, unless you give a --check of your own`);
    if (risks.length > 0 && !options.dryRun) throw unvouched(file, risks);
  };

  const loadable = present(header.modules);
  let { chosen, lost } = choose(faults, (name) => given.has(name) || loadable.length > 0);
  refuse(chosen);
  if (own) enter(header.directory);

  const wanted = chosen.filter((fault) => !fault.start.builtin && !isGiven(fault));
  if (wanted.length > 0 && wanted.every(isAllowed)) {
    for (const source of loadable) {
      if (modules.some((each) => each.source === source)) continue;
      const loaded = await loadModule(source);
      if (!modules.some(({ name }) => name === loaded.name)) modules.push(loaded);
    }
    const found = exportedFaults(modules);
    // A function that its module no longer exports gives way to faults that have not been looked at yet.
    ({ chosen, lost } = choose(faults, (name) => found.has(name)));
    refuse(chosen);
    if (own) enter(header.directory);
  }
  for (const line of new Set(lost.map(describeLoss))) warn(line);
  if (unhealthy && !watched && options.check === undefined) {
    const cure = needed ? `--check, or --allow-commands to ${riskOfCheck(needed)}` : '--check';
    warn(
      `cannot repeat the health check ${unhealthy.probe}, which failed the run. For a verdict, add ${cure}`,
    );
  }

  const exports = exportedFaults(modules);
  const plan: ReplayPlan = { schedule: { steps: [], length }, modules, refused: [] };
  if (watched) plan.unhealthy = unhealthy as ReplayPlan['unhealthy'];
  for (const [id, recorded] of chosen.entries()) {
    const timed = { ...timingOf(recorded, id), recorded };
    const { builtin, export: name = '' } = recorded.start;
    const known = builtin !== undefined || exports.has(name);
    if (!isAllowed(recorded) || !known)
      plan.refused.push({ ...timed, risks: risksOf(recorded, header.modules) });
    else {
      const fault = builtin === undefined ? (exports.get(name) as Fault) : builtinFrom(recorded);
      plan.schedule.steps.push({ ...timed, fault });
    }
  }
  return plan;
}

function describeLoss({ start, inside, heldAt }: Recorded): string {
  if (heldAt !== undefined) return `cannot repeat ${start.name}, which acted on a proxy's traffic`;
  const cure = start.export ? 'Give its module with -m' : 'Export it from a module to make it repeatable';
  const rest = inside.length > 0 ? ', only the faults that it ran' : '';
  const name = start.export ?? (start.name === 'function' ? 'without a name' : start.name);
  return `cannot repeat your function ${name}${rest}. ${cure}`;
}

/** A seal vouches for `./script` in one folder only, so the current one is never the fallback. */
function enter(directory = '/'): void {
  process.env.GREMLINS_STATE_DIR &&= stateFolderPath();
  process.chdir(existsSync(directory) ? directory : '/');
}
