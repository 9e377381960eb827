import { parseJson, writeJson } from '../../input/json.ts';
import { fieldReader } from '../rules/fields.ts';
import { contentIn, HEAD_SIZE } from './frame.ts';
import { Framer, MORE, type Scanner } from './framing.ts';
import { skim } from './skim.ts';
import type { Found, Protocol } from './translator.ts';

const lines: Scanner = {
  scan(chunk, start) {
    const end = chunk.indexOf(10, start);
    return end < 0 ? MORE : end + 1;
  },
  endsAtClose: true,
  stateless: true,
};

/** One JSON value on each line. */
export function jsonl(typeField: string): Protocol {
  const decode = jsonDecoder(typeField);
  return ({ limit }) =>
    (_direction, sink) => ({
      framer: new Framer(lines, sink, limit),
      decode: ({ bytes }) => decode(bytes),
      parse: ({ bytes }) => parseJson(bytes.toString().trim()),
      encode: (fields, { bytes: frame }) =>
        Buffer.concat([
          Buffer.from(writeJson(fields, frame.toString().trim())),
          frame.subarray(textEnd(frame)),
        ]),
      content: (frame) => contentIn(frame, 0, textEnd(frame)),
    });
}

function textEnd(frame: Buffer): number {
  if (frame.at(-1) !== 10) return frame.length;
  return frame.length - (frame.at(-2) === 13 ? 2 : 1);
}

const readSender = fieldReader('from');

/** Leaves the fields of a large message to be parsed when a rule asks for them. Undefined for blank text. */
export function jsonDecoder(typeField: string): (json: Buffer) => Found | undefined {
  const readType = fieldReader(typeField);
  const depth = typeField.split(/[.[]/).length;
  const keepsLists = /(^|[.[])\d/.test(typeField);
  return (json) => {
    const isLarge = json.length > HEAD_SIZE;
    const text = (isLarge ? skim(json, depth, keepsLists) : json.toString()).trim();
    if (!text) return undefined;
    const fields = parseJson(text);
    const from = readSender(fields);
    return {
      type: String(readType(fields) ?? 'message'),
      fields: isLarge ? undefined : fields,
      from: Number.isInteger(from) ? (from as number) : undefined,
    };
  };
}
