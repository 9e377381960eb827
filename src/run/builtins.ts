import * as faults from '../../faults/index.ts';
import type { Factory } from '../core/define.ts';
import type { Effect } from '../core/effect.ts';

/** The built-in faults by their own names, without the other spellings. */
export function builtins(): Map<string, Factory> {
  return new Map(Object.values<Factory>(faults).map((factory) => [factory.definition.name, factory]));
}

export function builtinEffects(): Map<string, Effect> {
  return new Map([...builtins().values()].map(({ definition: { effect } }) => [effect.kind, effect]));
}
