import { fieldReader } from '../fields.ts';
import type { Decoded } from '../translator.ts';

// A 64-bit id must survive a change to the field beside it, so whole numbers that a double cannot hold are
// read as bigints. They cross JSON.parse and JSON.stringify as text behind a mark that no peer can know.
const MARK = `bigint-${Math.random().toString(36).slice(2)}:`;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');

export function parseJson(text: string): unknown {
  const plain: unknown = JSON.parse(text);
  if (!/\d{16}/.test(text)) return plain;
  const marked = text.replace(TOKEN, (token) =>
    /^-?\d{16,40}$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_key, value: unknown) =>
    typeof value === 'string' && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

export function writeJson(value: unknown): string {
  return JSON.stringify(value ?? null, (_key, each: unknown) =>
    typeof each === 'bigint' ? `${MARK}${each}` : each,
  ).replace(MARKED, '$1');
}

const readSender = fieldReader('from');

export function jsonDecoder(typeField: string): (text: string) => Decoded {
  const readType = fieldReader(typeField);
  return (text) => {
    const fields = parseJson(text);
    const from = readSender(fields);
    return {
      type: String(readType(fields) ?? 'message'),
      fields,
      from: Number.isInteger(from) ? (from as number) : undefined,
    };
  };
}
