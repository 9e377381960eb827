import * as z from 'zod';
import { suggest } from '../../core/suggest.ts';
import { parsed, spellings } from '../../core/validate.ts';
import { described, either } from '../../input/values.ts';

const PLACEHOLDER = /(?<!\$)\{(\w+)(?::(\w+))?\}/g;

/** The placeholders that YAML, finding them without quotes, reads as a key with a colon in it. */
export const WITH_DETAIL = /^(ports?|peer):\w+$/;

/** `port`, `ports` and `peer` may be followed by `:NAME` or `:ID`. */
export const FOR_NODES = ['id', 'port', 'ports', 'peers', 'peer', 'self', 'dir'];
export const FOR_OTHERS = ['ports', 'dir'];

export type Values = Record<string, (detail: string | undefined) => string | number | undefined>;

/** A program and its arguments, in which these placeholders may stand. */
export function commandSchema(allowed: readonly string[]): z.ZodType<string[], readonly (string | number)[]> {
  const word = parsed<string | number, string>('a word of the command', (value) => {
    // YAML reads an unquoted {id} as a map.
    const [[name, inner] = [], more] = value instanceof Object ? Object.entries(value) : [];
    if (inner === null && !more) return `{${name}}`;
    return value instanceof Object || value === null || `${value}`.includes('\0') ? undefined : `${value}`;
  }).check(({ value, issues }) => {
    const [, wrong] =
      [...value.matchAll(PLACEHOLDER)].find(([, name = '']) => isSlip(name, value, allowed)) ?? [];
    const message = `expected only the placeholders ${allowed.map((name) => `{${name}}`).join(' ')} here`;
    if (wrong) issues.push({ code: 'custom', message, input: `{${wrong}}` });
  });
  const list = z
    .array(word, 'expected a command as a list, such as [node, replica.js, "{id}"]')
    .min(1, 'expected a program');
  return described(
    either(() => z.preprocess((words) => spellings.get(words as object) ?? words, list)),
    { type: 'array', minItems: 1, items: { type: ['string', 'number'] } },
  );
}

/** Braces in a script are left alone, and so are those that resemble no placeholder. */
function isSlip(name: string, word: string, allowed: readonly string[]): boolean {
  if (allowed.includes(name) || /\s/.test(word)) return false;
  return name.length > 1 && /^[a-z]/i.test(name) && suggest(name, FOR_NODES).startsWith('Did');
}

export function fill(command: readonly string[], values: Values): string[] {
  return command.map((word) =>
    word.replace(PLACEHOLDER, (whole, name: string, detail?: string) =>
      Object.hasOwn(values, name) ? `${values[name]?.(detail) ?? whole}` : whole,
    ),
  );
}

/** The details that follow a placeholder in these commands, such as `client` for `{port:client}`. */
export function detailsOf(placeholder: string, commands: readonly (readonly string[])[]): string[] {
  const found = commands.flat().flatMap((word) => [...word.matchAll(PLACEHOLDER)]);
  return [...new Set(found.flatMap(([, name, detail]) => (name === placeholder && detail ? detail : [])))];
}
