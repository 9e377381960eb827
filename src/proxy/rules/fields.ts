import { isUtf8 } from 'node:buffer';
import { show } from '../../core/validate.ts';
import { LazyFields } from '../protocols/lazy-fields.ts';

/** As a property's name a key is interned, and is then compared without being read. */
const interned = (key: string): string => Object.keys({ [key]: true })[0] as string;
const pathOf = (name: string): string[] =>
  name
    .replace(/\[(\d+)\]/g, '.$1')
    .split('.')
    .map(interned);

/** Reads `a.b.0`, or `a.b[0]`. Undefined where a step is missing. */
export function fieldReader(name: string): (fields: unknown) => unknown {
  const path = pathOf(name);
  return (fields) => {
    let value = fields;
    for (let index = 0; index < path.length && value !== undefined; index++)
      value = stepInto(value, path[index] as string);
    return value;
  };
}

/** A copy with one field changed. The original is shared with other copies of the message. */
export function withField(fields: unknown, name: string, value: unknown): unknown {
  const put = (within: unknown, [key, ...rest]: string[]): unknown => {
    if (key === undefined) return value;
    const inner = put(rest.length > 0 ? stepInto(within, key) : undefined, rest);
    if (within instanceof LazyFields) return within.with(key, inner);
    if (!Array.isArray(within)) return { ...(within instanceof Object ? within : {}), [key]: inner };
    if (!(Number(key) <= within.length)) throw new Error(`${name} is not in a list of ${within.length}`);
    return within.toSpliced(Number(key), 1, inner);
  };
  return put(fields, pathOf(name));
}

/** Whether a change has something to act on. It has not inside an empty body, or a nil. Throws inside plain text. */
export function reaches(fields: unknown, name: string): boolean {
  const [key = '', ...rest] = pathOf(name);
  if (!(fields instanceof LazyFields) || rest.length === 0 || !fields.names.includes(key)) return true;
  const value = fields.get(key);
  if (value === undefined || value === null || value === '') return false;
  if (typeof value === 'object' && !(value instanceof Uint8Array)) return true;
  throw new Error(`cannot change ${name}, as ${key} is ${show(value)}, which has no fields`);
}

/** Keeps the kind of the value, as RESP and 64-bit protobuf fields hold their numbers as text. */
export function added(value: unknown, amount: number | bigint): unknown {
  const isWhole = Number.isInteger(value) && Number.isInteger(Number(amount));
  if (typeof value === 'number') {
    const sum = value + Number(amount);
    return isWhole && !Number.isSafeInteger(sum) ? BigInt(value) + BigInt(amount) : sum;
  }
  if (typeof value === 'bigint') return value + BigInt(amount);
  if (typeof value === 'string' && /^-?\d{1,40}$/.test(value)) return String(BigInt(value) + BigInt(amount));
  return undefined;
}

/** Bytes that are not text stay bytes, so that encoding them again loses nothing. */
export function textOrBytes(bytes: Buffer): string | Buffer {
  return isUtf8(bytes) ? bytes.toString() : bytes;
}

export function bytesOf(value: unknown): Buffer {
  return value instanceof Uint8Array ? Buffer.from(value) : Buffer.from(String(value));
}

function stepInto(value: unknown, key: string): unknown {
  if (value instanceof LazyFields) return value.get(key);
  return typeof value === 'object' && value !== null && Object.hasOwn(value, key)
    ? (value as Record<string, unknown>)[key]
    : undefined;
}
