import type { Alteration } from './spec.ts';

export interface Problem {
  /** The place of the alteration in the user's list. */
  index: number;
  key?: string;
  expected: string;
  given: unknown;
}

const MAX_ALTERATIONS = 100;

/** Gives each alteration its percentage and adds identical ones up. What cannot work is added to `problems`. */
export function shareOut(alterations: readonly Alteration[], problems: Problem[]): Alteration[] {
  const endpoints = new Map<string, number[]>();
  for (const [index, { endpoint }] of alterations.entries()) {
    const indexes = endpoints.get(endpoint) ?? [];
    indexes.push(index);
    endpoints.set(endpoint, indexes);
  }
  return [...endpoints].flatMap(([endpoint, indexes]) => {
    const own = indexes.map((index) => alterations[index] as Alteration);
    const claimed = own.reduce((sum, { queryPercent }) => sum + queryPercent, 0);
    const open = own.filter(({ queryPercent }) => queryPercent === 0);
    const refuse = (expected: string, given: number, key?: string): [] => {
      problems.push({ index: indexes.at(-1) as number, key, expected, given });
      return [];
    };
    if (own.length > MAX_ALTERATIONS)
      return refuse(`at most ${MAX_ALTERATIONS} alterations of ${endpoint}`, own.length);
    if (claimed > 100)
      return refuse(`the percentages of ${endpoint} to total at most 100`, claimed, 'queryPercent');
    const left = 100 - claimed;
    if (left < open.length) {
      const expected = `at least ${open.length}% of ${endpoint} to be left, 1% for each alteration with no queryPercent`;
      return refuse(expected, left);
    }
    const each = Math.floor(left / open.length);
    const shareOf = (alteration: Alteration): number =>
      alteration.queryPercent || (alteration === open.at(-1) ? left - each * (open.length - 1) : each);
    return addUp(own.map((alteration) => ({ ...alteration, queryPercent: shareOf(alteration) })));
  });
}

function addUp(alterations: Alteration[]): Alteration[] {
  const kinds = new Map<string, Alteration>();
  for (const alteration of alterations) {
    const { error, override, delay, times, after, afterMessages, counting, when } = alteration;
    const key = JSON.stringify([error, override, delay, !times, after, afterMessages, counting, when]);
    const first = kinds.get(key);
    if (!first) kinds.set(key, alteration);
    else {
      first.queryPercent += alteration.queryPercent;
      if (first.times && times) first.times += times;
    }
  }
  return [...kinds.values()];
}
