import type { Factory } from '../core/define.ts';
import type { Effect } from '../core/effect.ts';
import { faults } from '../index.ts';

/** The built-in faults by their own names, without the other spellings. */
export function builtins(): Map<string, Factory> {
  return new Map(Object.values<Factory>(faults).map((factory) => [factory.definition.name, factory]));
}

export function builtinEffect(kind: string): Effect | undefined {
  return [...builtins().values()].find(({ definition }) => definition.effect.kind === kind)?.definition
    .effect;
}
