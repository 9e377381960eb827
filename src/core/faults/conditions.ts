import * as z from 'zod';
import type { Condition, Context } from '../context.ts';
import { InputError } from '../errors.ts';
import { parsed, refuseExtra, validate } from '../validate.ts';

export const conditionSchema = parsed('a condition: a function that returns true or false', (value) =>
  typeof value === 'function' ? value : undefined,
);

/** Holds if all do. @example and(messages.from(0), messages.type('vote')) */
export function and<C extends Context>(...conditions: Condition<C>[]): Condition<C> {
  validate('and', z.array(conditionSchema), conditions);
  return (ctx) => !anyIs(false, conditions, ctx);
}

/** Holds if any does. @example or(messages.from(0), messages.to(0)) */
export function or<C extends Context>(...conditions: Condition<C>[]): Condition<C> {
  validate('or', z.array(conditionSchema), conditions);
  return (ctx) => anyIs(true, conditions, ctx);
}

/** Holds if the condition does not. @example not(messages.type('ping')) */
export function not<C extends Context>(condition: Condition<C>, ...extra: never[]): Condition<C> {
  refuseExtra('not', extra);
  validate('not', conditionSchema, condition);
  return (ctx) => !holds(condition, ctx);
}

export function holds<C extends Context>(condition: Condition<C>, ctx: C): boolean {
  const answer: unknown = condition(ctx);
  if (typeof answer === 'boolean') return answer;
  if (!(answer instanceof Promise)) return Boolean(answer);
  answer.catch(() => {});
  throw new InputError(
    'a condition returned a promise, which would always count as true. Await the answer inside a fault instead',
  );
}

function anyIs<C extends Context>(answer: boolean, conditions: Condition<C>[], ctx: C): boolean {
  for (let index = 0; index < conditions.length; index++)
    if (holds(conditions[index] as Condition<C>, ctx) === answer) return true;
  return false;
}
