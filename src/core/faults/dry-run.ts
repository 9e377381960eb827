import type { Fault, Profile } from '../context.ts';
import { messageOf } from '../errors.ts';
import type { Scope } from '../scope.ts';
import { blueprintOf, nameOf } from './fault.ts';

/** What one fault or trigger would do, and those inside it. */
export interface Preview {
  name: string;
  note?: string;
  steps: string[];
  /** Why it could not work now. */
  problem?: string;
  parts: Preview[];
}

/** Looks through a fault without running it, on the paths, and so with the draws, of its first run. */
export function preview(
  parent: Scope,
  fault: Fault<never>,
  note?: string,
  label = nameOf(fault),
): Promise<Preview> {
  const blueprint = blueprintOf(fault);
  return parent.enter(label, async (scope) => {
    const result: Preview = { name: nameOf(fault), note, steps: [], parts: [] };
    try {
      result.steps = blueprint ? ((await blueprint.plan?.(scope)) ?? []) : ['your own function, not called'];
    } catch (error) {
      result.problem = messageOf(error);
    }
    for (const part of blueprint?.parts ?? []) result.parts.push(await preview(scope, part.fault, part.note));
    return result;
  });
}

export function previewProfile(root: Scope, profile: Profile): Promise<Preview[]> {
  return root.enter(
    'preview',
    (scope) =>
      Promise.all(profile.map((trigger, index) => preview(scope, trigger, undefined, String(index)))),
    { path: 'profile' },
  );
}

export function problemsIn(previews: Preview[]): { name: string; problem: string }[] {
  return previews.flatMap(({ name, problem, parts }) => [
    ...(problem ? [{ name, problem }] : []),
    ...problemsIn(parts),
  ]);
}
