import { toDotPath } from 'zod/v4/core';
import { messageOf } from '../../core/errors.ts';
import { show } from '../../core/validate.ts';

type Serialize = (message: unknown) => Buffer;
type Path = (string | number)[];

/**
 * Encodes JSON with a running server's own serializer, which is all that it keeps of a service definition.
 * A serializer drops unknown fields and coerces wrong values in silence. So each value is also encoded
 * alone, beside other values that would give other bytes if its field existed and had its type.
 */
export function encodeStrictly(serialize: Serialize, json: string): Buffer {
  const message: unknown = JSON.parse(json);
  if (!json.startsWith('{')) throw new Error('expected an object');
  let bytes: Buffer;
  try {
    bytes = serialize(message);
  } catch (error) {
    throw new Error(`${messageOf(error)}. If it is valid, give the service's .proto as proto`);
  }
  for (const [path, value] of leavesOf(message, [])) {
    const alone = (leaf: unknown): string | undefined => bytesWith(serialize, path, leaf);
    const own = alone(value);
    if (own === undefined) continue;
    const holdsText = typeof value !== 'string' && alone('abcd') !== alone('efgh');
    if (!holdsText && !neighboursOf(value).some((other) => alone(other) === own)) continue;
    const place = toDotPath(path);
    const unknown = alone(undefined) === own && alone(1) === own;
    throw new Error(unknown ? `it has no field ${place}` : `${place} cannot hold ${show(value)}`);
  }
  return bytes;
}

function neighboursOf(value: unknown): unknown[] {
  if (typeof value === 'boolean') return [!value];
  if (typeof value === 'string' && !/^-?\d+(\.\d+)?$/.test(value))
    return /^(NaN|-?Infinity)$/.test(value) ? [] : [`abcd${value}`];
  const number = Number(value);
  // A fraction in an integer field is cut, and a number too large for its field wraps.
  return [number === 0 ? 1 : -number, Math.trunc(number), number % 2 ** 32].filter((each) => each !== number);
}

function* leavesOf(value: unknown, path: Path): Generator<[Path, unknown]> {
  if (typeof value !== 'object') yield [path, value];
  else if (Array.isArray(value))
    for (const [at, item] of value.entries()) yield* leavesOf(item, [...path, at]);
  else for (const [key, item] of Object.entries(value ?? {})) yield* leavesOf(item, [...path, key]);
}

function bytesWith(serialize: Serialize, path: Path, leaf: unknown): string | undefined {
  try {
    const message = path.reduceRight(
      (inner, step) => (typeof step === 'number' ? [inner] : { [step]: inner }),
      leaf,
    );
    return Buffer.from(serialize(message)).toString('latin1');
  } catch {
    return undefined;
  }
}
