import { parseJson, writeJson } from '../../input/json.ts';
import { contentIn } from './frame.ts';
import { Framer, sized } from './framing.ts';
import { jsonDecoder } from './json.ts';
import type { Found, Protocol } from './translator.ts';

export interface Prefix {
  bytes: number;
  endian: 'big' | 'little';
  /** Whether the length counts the prefix too. */
  inclusive: boolean;
}

/** A length, then that many bytes. A JSON object has its own fields, and anything else has `hex` and `length`. */
export function lengthPrefixed({ bytes, endian, inclusive }: Prefix, typeField: string): Protocol {
  const decodeJson = jsonDecoder(typeField);
  const uncounted = inclusive ? 0 : bytes;
  const inOrder = (prefix: Buffer): Buffer => (endian === 'big' ? prefix : Buffer.from(prefix).reverse());

  const lengthOf = (start: Buffer): number | undefined => {
    if (start.length < bytes) return undefined;
    const length = inOrder(start.subarray(0, bytes)).reduce((sum, byte) => sum * 256 + byte, 0) + uncounted;
    if (length < bytes) throw new Error(`a length of ${length} is shorter than its own prefix`);
    return length;
  };
  const asJson = (frame: Buffer): Found | undefined => {
    try {
      return frame[bytes] === 0x7b ? decodeJson(frame.subarray(bytes)) : undefined;
    } catch {
      // Binary data may begin with a brace too.
      return undefined;
    }
  };

  return ({ limit }) =>
    (_direction, sink) => ({
      framer: new Framer(Object.assign(sized(lengthOf, limit), { stateless: true }), sink, limit),
      decode: (frame) => asJson(frame.bytes) ?? { type: 'bytes' },
      parse: ({ bytes: frame }) =>
        asJson(frame)
          ? parseJson(frame.toString('utf8', bytes))
          : { hex: frame.toString('hex', bytes), length: frame.length - bytes },
      encode(fields, { bytes: frame }) {
        const body = asJson(frame)
          ? Buffer.from(writeJson(fields, frame.toString('utf8', bytes)))
          : fromHex((fields as { hex: unknown }).hex);
        const length = body.length + bytes - uncounted;
        if (length >= 256 ** bytes) throw new Error(`a length of ${length} does not fit the prefix`);
        return Buffer.concat([
          inOrder(Buffer.from(length.toString(16).padStart(2 * bytes, '0'), 'hex')),
          body,
        ]);
      },
      content: (frame) => contentIn(frame, bytes),
    });
}

function fromHex(hex: unknown): Buffer {
  const bytes = Buffer.from(String(hex), 'hex');
  if (bytes.length * 2 !== String(hex).length) throw new Error('hex must be pairs of hexadecimal digits');
  return bytes;
}
