import type { Fault, Profile } from './context.ts';
import { messageOf } from './errors.ts';
import { blueprintOf, nameOf } from './fault.ts';
import type { Scope } from './scope.ts';

/** What one fault or trigger would do, and those inside it. */
export interface Survey {
  name: string;
  note?: string;
  steps: string[];
  /** Why it could not work now. */
  problem?: string;
  parts: Survey[];
}

/** Looks through a fault without running it, on the paths, and so with the draws, of its first run. */
export function survey(
  parent: Scope,
  fault: Fault<never>,
  note?: string,
  label = nameOf(fault),
): Promise<Survey> {
  const blueprint = blueprintOf(fault);
  return parent.enter(label, async (scope) => {
    const result: Survey = { name: nameOf(fault), note, steps: [], parts: [] };
    try {
      result.steps = blueprint ? ((await blueprint.plan?.(scope)) ?? []) : ['your own function, not called'];
    } catch (error) {
      result.problem = messageOf(error);
    }
    for (const part of blueprint?.parts ?? []) result.parts.push(await survey(scope, part.fault, part.note));
    return result;
  });
}

export function surveyProfile(root: Scope, profile: Profile): Promise<Survey[]> {
  return root.enter(
    'survey',
    (scope) => Promise.all(profile.map((trigger, index) => survey(scope, trigger, undefined, String(index)))),
    { path: 'profile' },
  );
}

export function problemsIn(surveys: Survey[]): { name: string; problem: string }[] {
  return surveys.flatMap(({ name, problem, parts }) => [
    ...(problem ? [{ name, problem }] : []),
    ...problemsIn(parts),
  ]);
}
