// Values as people write them in a file, each with its JSON Schema.
import * as z from 'zod';
import * as durations from '../core/duration.ts';
import { parsed, wholeNumber } from '../core/validate.ts';
import { numberOf } from './comparisons.ts';

/** Gives a schema that is made from a function the JSON Schema that cannot be derived from it. */
export function described<Schema extends z.ZodType>(schema: Schema, json: Record<string, unknown>): Schema {
  return schema.meta(json);
}

export function whole(what: string, minimum: number, maximum: number): z.ZodType<number, number | string> {
  return described(wholeNumber(what, minimum, maximum), { type: 'integer', minimum, maximum });
}

/** One of some words, in any letter case. */
export function choice<const Name extends string>(names: readonly Name[]): z.ZodType<Name, Name> {
  const find = (value: unknown): Name | undefined =>
    names.find((name) => typeof value === 'string' && name.toLowerCase() === value.toLowerCase());
  return described(parsed<Name, Name>(`one of ${names.join(', ')}`, find), { enum: names });
}

/** A value or a list of them, as a list. An error in a lone value has no index, so that its line can be found. */
export function valueOrList<Item, Input>(
  item: z.ZodType<Item, Input>,
  json: Record<string, unknown> = item.meta() ?? {},
): z.ZodType<Item[], Input | readonly Input[]> {
  const list = z.array(item).min(1, 'expected at least one');
  return described(
    either((value) => (Array.isArray(value) ? list : item.transform((one) => [one]))),
    { anyOf: [json, { type: 'array', items: json }] },
  ) as z.ZodType<Item[], Input | readonly Input[]>;
}

/** A union that knows which member was meant, and so can say what is wrong with it. */
export function either<Output, Input = unknown>(
  pick: (value: unknown) => z.ZodType<Output>,
): z.ZodType<Output, Input> {
  return z.custom<Input>().transform((input, context) => {
    const result = pick(input).safeParse(input, { reportInput: true });
    if (result.success) return result.data;
    context.issues.push(...(result.error.issues as never[]));
    return z.NEVER;
  });
}

export const likelihood = described(
  parsed<number | string, number>('a likelihood from 0 to 1', (value) =>
    numberOf(value) >= 0 && numberOf(value) <= 1 ? numberOf(value) : undefined,
  ),
  { type: 'number', minimum: 0, maximum: 1 },
);

export const seconds = described(durations.duration, { type: ['number', 'string'] });
export const delay = described(durations.delay, { type: 'string', pattern: '[a-zA-Z] *$' });
