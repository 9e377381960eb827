import * as faults from '../../../faults/index.ts';
import type { Fault, Profile } from '../../core/context.ts';
import { InputError, messageOf } from '../../core/errors.ts';
import { type Factory, usage } from '../../core/faults/define.ts';
import { blueprintOf } from '../../core/faults/fault.ts';
import { remembering } from '../../core/faults/recall.ts';
import { isTrigger } from '../../core/faults/trigger.ts';
import { suggest } from '../../core/suggest.ts';
import { show } from '../../core/validate.ts';
import { offered } from './library.ts';
import { builtinProfiles, isModulePath, loadModule, type Module } from './load.ts';

export function resolveFault(expression: string, modules: readonly Module[]): Fault {
  // A module is no fault, so where it exports its own name, that export is meant.
  const namesake = modules.find(({ name }) => name === expression)?.exports[expression];
  const value = namesake ?? evaluate('-f', expression, modules);
  const refuse = (problem: string): InputError => new InputError(`-f ${expression}: ${problem}`);
  if (Array.isArray(value) || isTrigger(value))
    throw refuse('this is a profile or a trigger, not a fault. Run it with -p');
  if (typeof value !== 'function') throw refuse(`expected a fault, which is a function, got ${show(value)}`);
  if ('definition' in value)
    throw refuse(`this makes a fault, and needs its arguments: ${usage((value as Factory).definition)}`);
  if (isMaker(value)) throw refuse('this makes a fault or a trigger, and needs its arguments');
  return value as Fault;
}

/** `-p hbase` and `-p ./mine.ts` name a module, which is added to `modules`. */
export async function resolveProfile(expression: string, modules: Module[]): Promise<Profile> {
  const isExport = modules.some(
    ({ name, exports }) => name === expression || Object.hasOwn(exports, expression),
  );
  const isDotted =
    /^[\w@][\w./-]*$/.test(expression) && !modules.some(({ name }) => expression.startsWith(`${name}.`));
  let value: unknown;
  if (
    !isExport &&
    (isModulePath(expression) || expression.startsWith('.') || (isDotted && !isOfUnloadedProfile(expression)))
  ) {
    const loaded = await loadModule(expression).catch((error: unknown) => {
      const names = [
        ...builtinProfiles(),
        ...modules.flatMap(({ name, exports }) => [name, ...Object.keys(exports)]),
      ];
      throw /^cannot find/.test(messageOf(error)) && /^[\w-]+$/.test(expression)
        ? new InputError(`-p ${expression}: no such profile or module. ${suggest(expression, names)}`)
        : error;
    });
    if (!modules.some(({ source }) => source === loaded.source)) modules.push(loaded);
    value = guard(loaded.name, loaded.exports);
  } else value = evaluate('-p', expression, modules);

  if (value && typeof value === 'object' && !Array.isArray(value)) {
    if (!('profile' in value))
      throw new InputError(
        `-p ${expression}: it exports no profile. Add: export const profile = [triggers.Periodic(...)]`,
      );
    value = value.profile;
  }
  const triggers: unknown[] = Array.isArray(value) ? value : [value];
  const wrong = triggers.findIndex(
    (each) => typeof each !== 'function' || isMaker(each) || (blueprintOf(each as Fault) && !isTrigger(each)),
  );
  if (triggers.length > 0 && wrong < 0) return triggers as Profile;
  const given =
    typeof triggers[wrong] === 'function' ? 'a fault. Run it with -f, or give it to a trigger' : show(value);
  throw new InputError(
    `-p ${expression}: expected a list of triggers, such as [triggers.Periodic(45, fault)], got ${given}`,
  );
}

/** Adds the expression to `kept` if a replay would need it to find a function again, and it holds no secret. */
export async function traced(expression: string, kept: string[], resolve: () => unknown): Promise<void> {
  if (await remembering(`expression ${kept.length + 1}`, resolve))
    kept.push(/token|:\/\/[^'"\s]*[@?]/i.test(expression) ? 'undefined' : expression);
}

/** Evaluates a trace's expressions again, for the functions that they hand over. They must have been vouched for. */
export async function evaluateAgain(
  expressions: readonly string[],
  modules: readonly Module[],
): Promise<void> {
  for (const [index, expression] of expressions.entries())
    await remembering(
      `expression ${index + 1}`,
      () => void evaluate('the recorded expression', expression, modules),
    );
}

/** Such as `triggers.Periodic` itself. */
function isMaker(value: unknown): boolean {
  if (blueprintOf(value as Fault)) return false;
  return ['metafaults', 'triggers'].some((makers) =>
    Object.values(offered.library[makers] as object).includes(value),
  );
}

function isOfUnloadedProfile(expression: string): boolean {
  return builtinProfiles().some((name) => expression.startsWith(`${name}.`));
}

/** The operator's own command line is code, as a module is. Nothing from the network comes here. */
function evaluate(option: string, expression: string, modules: readonly Module[]): unknown {
  const names = new Proxy(
    {},
    {
      has: () => true,
      get: (_target, name) => (typeof name === 'string' ? lookUp(name, modules) : undefined),
    },
  );
  try {
    return new Function('names', `with (names) return (${expression}\n)`)(names);
  } catch (error) {
    const kind = error instanceof SyntaxError ? 'not a JavaScript expression: ' : '';
    throw new InputError(`${option} ${expression}: ${kind}${messageOf(error)}`);
  }
}

function lookUp(name: string, modules: readonly Module[]): unknown {
  const module = modules.find((each) => each.name === name);
  const library = Object.hasOwn(offered.library, name) ? offered.library[name] : undefined;
  // A user's own faults.ts shares its name with the library's `faults`.
  if (module) return guard(name, { ...(library as object), ...module.exports });
  if (typeof library === 'object') return guard(name, library as Record<string, unknown>);
  const owners = modules.filter(({ exports }) => Object.hasOwn(exports, name));
  if (owners.length > 1)
    throw new Error(
      `several modules export ${name}. Write ${owners.map((owner) => `${owner.name}.${name}`).join(' or ')}`,
    );
  if (owners[0]) return owners[0].exports[name];
  if (library) return library;
  if (builtinProfiles().includes(name))
    throw new Error(`${name} is not loaded. Add: -m gremlins.profiles.${name}`);
  if (Object.hasOwn(globalThis, name)) return globalThis[name as keyof typeof globalThis];
  const known = [
    ...modules.flatMap((each) => [each.name, ...Object.keys(each.exports)]),
    'faults',
    'metafaults',
    'triggers',
  ];
  const qualified = Object.hasOwn(faults, name) ? `Did you mean faults.${name}?` : undefined;
  throw new Error(`nothing is named ${name}. ${qualified ?? suggest(name, known)}`);
}

/** Turns a missing member into an error with a suggestion. */
function guard(name: string, members: Record<string, unknown>): Record<string, unknown> {
  return new Proxy(members, {
    get(target, key) {
      if (typeof key === 'symbol' || Object.hasOwn(target, key)) return target[key as string];
      const known = Object.keys(target).map((each) => `${name}.${each}`);
      throw new Error(`${name} has no ${key}. ${suggest(`${name}.${key}`, known)}`);
    },
  });
}
