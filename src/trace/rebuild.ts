import { existsSync } from 'node:fs';
import { clusterFaultFrom, clusterRisks, isClusterRecord } from '../cluster/record.ts';
import type { Fault } from '../core/context.ts';
import { InputError, messageOf } from '../core/errors.ts';
import { nameExport } from '../core/fault.ts';
import { showCommand } from '../host/processes/launch.ts';
import { builtins } from '../run/builtins.ts';
import { HARMLESS, powersIn } from './claims.ts';
import type { Recorded } from './recording.ts';
import type { Timing } from './schedule.ts';

/** The faults to run, in order. A user's function that cannot be had gives way to the built-ins that it ran. */
export function choose(
  faults: readonly Recorded[],
  canCall: (name: string) => boolean,
): { chosen: Recorded[]; lost: Recorded[] } {
  const chosen: Recorded[] = [];
  const lost: Recorded[] = [];
  const pending = [...faults];
  for (const fault of pending) {
    const { builtin, export: name } = fault.start;
    if (builtin !== undefined || (name !== undefined && canCall(name))) chosen.push(fault);
    else {
      lost.push(fault);
      for (const inner of fault.inside) pending.push(inner);
    }
  }
  return { chosen: chosen.sort((a, b) => a.start.at - b.start.at), lost };
}

export function timingOf({ start, end, lasts, outcome }: Recorded, id: number): Timing {
  return { id, at: start.at, end: Math.max(start.at, end), lasts, cut: outcome === 'interrupted' };
}

/** Makes a recorded built-in again. This may read files that it names, so it comes after the vouching. */
export function builtinFrom({ start, place }: Recorded): Fault {
  const { builtin = '', parameters, name } = start;
  try {
    const fault = isClusterRecord(builtin)
      ? clusterFaultFrom(builtin, parameters, name)
      : builtins().get(builtin)?.fromParameters(parameters);
    if (!fault) throw new Error(`this gremlins has no fault ${builtin}. A newer one may have it`);
    if (start.export?.endsWith(`.${name}`)) nameExport(fault, start.export.slice(0, -name.length - 1), name);
    return fault;
  } catch (error) {
    throw new InputError(`${place}: ${messageOf(error)}`);
  }
}

/** The modules of a trace that could be loaded here. */
export function present(modules: readonly string[]): string[] {
  return modules.filter((source) => source.startsWith('gremlins.profiles.') || existsSync(source));
}

/** Such as `faults.pauseDaemons({"targets":["etcd"],"duration":5})`. Nothing is left out, as people judge by it. */
export function callOf({ start: { builtin, parameters, name, export: exported } }: Recorded): string {
  if (builtin === undefined) return `your function ${exported ?? name}`;
  return `${builtin.includes('.') ? '' : 'faults.'}${builtin}(${JSON.stringify(parameters) ?? ''})`;
}

/** What a fault without a seal would do that needs trust. */
export function risksOf(recorded: Recorded, modules: readonly string[]): string[] {
  const { builtin, parameters, export: name } = recorded.start;
  if (builtin === undefined) return [...present(modules).map((source) => `load ${source}`), `call ${name}`];
  const { run, undo, user } = (builtin === 'command' ? (parameters ?? {}) : {}) as Record<string, unknown>;
  const as = user === undefined ? '' : ` as ${JSON.stringify(user)}`;
  if (run) return (undo ? [run, undo] : [run]).map((command) => running(command) + as);
  const powers = powersIn(parameters);
  if (HARMLESS.has(builtin))
    return powers.map(([key, value]) =>
      key === 'start' ? running(value) : `cut SSH too, with ${callOf(recorded)}`,
    );
  if (isClusterRecord(builtin)) return clusterRisks(builtin, parameters);
  return [`${builtin === 'grpc' ? 'use your token to inject' : 'inject'} ${callOf(recorded)}`];
}

export function riskOfCheck(check: string | string[]): string {
  return `${typeof check === 'string' ? `ask ${check}` : running(check)} as a health check`;
}

function running(command: unknown): string {
  return `run ${Array.isArray(command) ? showCommand(command.map(String)) : JSON.stringify(command)}`;
}
