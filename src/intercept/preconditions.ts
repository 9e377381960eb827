import * as z from 'zod';
import { boundsShape, type Comparison, compare, comparisonShape } from '../config/comparisons.ts';
import { choice, described, either, valueOrList, whole } from '../config/values.ts';
import type { Word } from '../config/vocabulary.ts';
import { conditionSchema, holds } from '../core/conditions.ts';
import type { Condition } from '../core/context.ts';
import { exactly, options, refuseExtra, validate } from '../core/validate.ts';
import { type NodeChoice, type NodeName, nodeSchema } from './actions.ts';
import { fieldReader } from './fields.ts';
import { counted, type Message } from './message.ts';
import type { Direction } from './translator.ts';

export type Precondition = Condition<Message>;
type OneOrMore<Item> = Item | readonly Item[];
type Count = OneOrMore<number> | Pick<Comparison, 'above' | 'below' | 'atLeast' | 'atMost'>;

let made: Record<string, Word<Message>> | undefined;

/** The keys of a `when`, beside `field`, `and`, `or` and `not`. Made on first use, to spare every start. */
export function messageWords(): Record<string, Word<Message>> {
  if (made) return made;
  const ends = valueOrList(nodeSchema(['client', 'upstream', 'unknown']));
  const numbers = valueOrList(whole('a whole number', 1, Number.MAX_SAFE_INTEGER));
  const count = described(
    either<Comparison>((value) =>
      value instanceof Object && !Array.isArray(value)
        ? options(boundsShape)
        : numbers.transform((among) => ({ in: among })),
    ),
    { type: ['integer', 'array', 'object'] },
  );
  const text = z
    .union([z.string(), z.number()], 'expected a type of message')
    .transform((name) => `${name}`.toLowerCase());
  made = {
    from: { schema: ends, condition: (nodes: NodeName[]) => (message) => nodes.includes(message.from) },
    to: { schema: ends, condition: (nodes: NodeName[]) => (message) => nodes.includes(message.to) },
    type: {
      schema: valueOrList(text, { type: ['string', 'number'] }),
      condition: (types: string[]) => (message) => types.includes(message.envelope.lowerType),
    },
    direction: {
      schema: choice(['upstream', 'downstream']),
      condition: (wanted: Direction) => (message) => message.direction === wanted,
    },
    samePartition: {
      schema: z.boolean(),
      condition: (wanted: boolean) => (message) => message.inOnePartition === wanted,
    },
    up: {
      schema: valueOrList(nodeSchema(['from', 'to', 'client', 'upstream'])),
      condition: (nodes: NodeChoice[]) => (message) => nodes.every((node) => message.isUp(node)),
    },
    step: {
      schema: count,
      condition(comparison: Comparison) {
        const test = compare(comparison);
        return (message) => test(message.step);
      },
    },
    nth: {
      schema: count,
      relative: true,
      condition(comparison: Comparison, beside) {
        const test = compare(comparison);
        counted.add(beside);
        return (message) => {
          const ordinal = message.envelope.ordinals?.get(beside);
          return holds(beside, message) && test(ordinal);
        };
      },
    },
  };
  return made;
}

export function fieldOf(name: string): (message: Message) => unknown {
  const read = fieldReader(name);
  return (message) => read(message.fields);
}

function word(key: string, value: unknown, beside: Precondition = () => true): Precondition {
  const { schema, condition } = messageWords()[key] as Word<Message>;
  return condition(validate(`messages.${key}`, schema, value) as never, beside);
}

export const from = exactly(
  'messages.from',
  1,
  (nodes: OneOrMore<NodeName>): Precondition => word('from', nodes),
);

export const to = exactly('messages.to', 1, (nodes: OneOrMore<NodeName>): Precondition => word('to', nodes));

/** In any letter case. */
export const type = exactly(
  'messages.type',
  1,
  (types: OneOrMore<string>): Precondition => word('type', types),
);

export const direction = exactly(
  'messages.direction',
  1,
  (which: Direction): Precondition => word('direction', which),
);

/** Whether the message's two ends hear each other. */
export const samePartition = exactly(
  'messages.samePartition',
  0,
  (): Precondition => word('samePartition', true),
);

/** Whether all these nodes are neither crashed nor paused. */
export const up = exactly(
  'messages.up',
  1,
  (nodes: OneOrMore<NodeChoice>): Precondition => word('up', nodes),
);

export const step = exactly('messages.step', 1, (which: Count): Precondition => word('step', which));

/** Whether this is the nth message that has met the condition, counting from 1. */
export const nth = exactly(
  'messages.nth',
  2,
  (which: Count, condition: Precondition = () => true): Precondition =>
    word('nth', which, validate('messages.nth', conditionSchema, condition) as Precondition),
);

/** A field, or a path such as `entries.0.term`, against a value or a comparison such as `{ above: 2 }`. */
export function field(
  name: string,
  wanted: Comparison | string | number | bigint | boolean | null,
  ...extra: never[]
): Precondition {
  refuseExtra('messages.field', extra);
  const comparison = wanted instanceof Object ? wanted : { equals: wanted };
  const schema = z.object({
    name: z.string().min(1),
    wanted: options(comparisonShape).refine(
      (given) => Object.values(given).some((each) => each !== undefined),
      'expected a value or a comparison',
    ),
  });
  const test = compare(validate('messages.field', schema, { name, wanted: comparison }).wanted);
  const read = fieldOf(name);
  return (message) => test(read(message));
}
