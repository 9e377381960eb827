import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { InputError } from '../../core/errors.ts';
import { show, validate } from '../../core/validate.ts';
import { findProgram } from '../../host/commands/tools.ts';
import { readSource } from '../../input/read.ts';
import { isModuleName, loadProtocol } from '../../proxy/protocols/index.ts';
import type { Protocol } from '../../proxy/protocols/translator.ts';
import { compileRule, type Rule } from '../../proxy/rules/rules.ts';
import { loadModule } from '../../run/modules/load.ts';
import { SCHEDULERS, type Scheduler } from '../schedulers.ts';
import { WITH_DETAIL } from './placeholders.ts';
import { type Config, configSchema, type FaultEntry, SYSTEM_KEYS, type System } from './schema.ts';

/** A system that is ready to be started. */
export interface Subject {
  system: System;
  /** Where its commands run. */
  directory: string;
  protocol: Protocol;
}

export type PlannedFault = Rule & Pick<FaultEntry, 'for' | 'times' | 'always' | 'maxDown'>;

export interface Plan extends Subject {
  search: Config['scheduler'];
  scheduler: Scheduler;
  faults: PlannedFault[];
}

type PlaceOf = (path: (string | number)[]) => string;

/** From a YAML or JSON file, a module whose default export is the config, or the config itself. */
export async function loadPlan(given: string | object, folder = process.cwd()): Promise<Plan> {
  if (typeof given !== 'string')
    return planOf(validate('explore', configSchema, given), folder, () => 'explore');
  const directory = dirname(resolve(given));
  if (isModuleName(given))
    return planOf(validate(given, configSchema, await exportOf(resolve(given))), directory, () => given);
  const source = readSource(given, undefined, WITH_DETAIL);
  return planOf(source.parse(configSchema), directory, source.placeOf);
}

export async function loadSubject(system: System, directory: string, placeOf: PlaceOf): Promise<Subject> {
  if (!existsSync(directory))
    throw new InputError(`${placeOf([])}: the commands run in ${directory}, which does not exist`);
  const commands = [
    { path: ['nodes', 'start'], command: system.nodes.start },
    ...system.clients.map((command, index) => ({ path: ['clients', index], command })),
    { path: ['check'], command: system.check },
  ];
  for (const { path, command: [program] = [] } of commands) {
    if (
      program === undefined ||
      program.includes('{') ||
      findProgram(program, process.env.PATH ?? '', directory)
    )
      continue;
    const key = path.join('.').replace(/\.(\d+)/, '[$1]');
    throw new InputError(
      `${placeOf(path)}: ${key}: there is no program ${show(program)} on the PATH or from ${directory}`,
    );
  }
  const protocol = await withPlace(
    `${placeOf(['protocol'])}: protocol`,
    loadProtocol(system.protocol, system, directory),
  );
  return { system, directory, protocol };
}

async function planOf(config: Config, directory: string, placeOf: PlaceOf): Promise<Plan> {
  const system = Object.fromEntries(SYSTEM_KEYS.map((key) => [key, config[key]])) as System;
  const scheduler = loadScheduler(config.scheduler.type, directory);
  return {
    scheduler: await withPlace(`${placeOf(['scheduler', 'type'])}: scheduler.type`, scheduler),
    ...(await loadSubject(system, directory, placeOf)),
    search: config.scheduler,
    faults: config.faults.map((entry, index) => ({
      ...compileRule(entry, index),
      for: entry.for,
      times: entry.times,
      always: entry.always,
      maxDown: Math.min(entry.maxDown ?? Infinity, config.maxDown ?? Infinity),
    })),
  };
}

async function loadScheduler(type: string | Scheduler, directory: string): Promise<Scheduler> {
  if (typeof type === 'function') return type;
  const scheduler = SCHEDULERS[type] ?? (await exportOf(resolve(directory, type)));
  if (typeof scheduler === 'function') return scheduler as Scheduler;
  throw new InputError(`expected ${type} to export a function by default, got ${show(scheduler)}`);
}

async function exportOf(file: string): Promise<unknown> {
  const { exports } = await loadModule(file);
  return exports.default ?? exports;
}

function withPlace<Value>(place: string, loading: Promise<Value>): Promise<Value> {
  return loading.catch((error: Error) => Promise.reject(new InputError(`${place}: ${error.message}`)));
}
