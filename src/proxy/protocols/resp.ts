import { isAscii } from 'node:buffer';
import { bytesOf, textOrBytes } from '../rules/fields.ts';
import { framer } from './framing.ts';
import { ATTRIBUTES, BULK, LINE, LIST, respScanner, SHAPES, STAR } from './resp-framing.ts';
import type { Decoded, Protocol } from './translator.ts';

const DEEPEST = 64;
const CRLF = Buffer.from('\r\n');

interface Command {
  command: string;
  /** The first argument. */
  key: unknown;
  args: unknown[];
}

/** A value with the mark that it came under, by which a changed reply keeps its kinds. */
interface Marked {
  mark: string;
  value: unknown;
}

/** The Redis protocol, versions 2 and 3. */
export const resp: Protocol =
  ({ limit }) =>
  (direction, sink) => {
    const requests = direction === 'upstream';
    return {
      ...framer(respScanner(requests), sink, limit),
      decode: requests ? decodeCommand : decodeReply,
      encode: requests ? encodeCommand : encodeReply,
      // The text of the last line, which is the last argument or value.
      payload(frame) {
        const end = frame.length - 2;
        const line = end > 0 ? frame.lastIndexOf(10, end - 1) + 1 : 0;
        return [SHAPES[frame[line] as number] ? line + 1 : line, end];
      },
    };
  };

function decodeCommand(frame: Buffer): Decoded | undefined {
  const words = frame[0] === STAR ? parse(frame) : frame.toString().match(/\S+/g);
  if (!Array.isArray(words) || words.length === 0) return undefined;
  const command = String(words.shift()).toUpperCase();
  return { type: command, fields: { command, key: words[0], args: words } satisfies Command };
}

function decodeReply(frame: Buffer): Decoded {
  const mark = frame[0];
  const type = mark === 0x2d || mark === 0x21 ? 'error' : mark === 0x3e ? 'push' : 'reply';
  return { type, fields: { value: parse(frame) } };
}

function encodeCommand(fields: unknown, frame: Buffer): Buffer {
  const { command, key, args } = fields as Command;
  const before = (decodeCommand(frame) as Decoded).fields as Command;
  const keyChanged = !bytesOf(key).equals(bytesOf(before.key));
  return write([command, ...(keyChanged ? args.toSpliced(0, 1, key) : args)].map(bytesOf));
}

function encodeReply(fields: unknown, frame: Buffer): Buffer {
  return write((fields as { value: unknown }).value, parse(frame, true) as Marked);
}

/** The frame is whole, and its lengths are numbers. Maps are flat lists, as in RESP2. */
function parse(frame: Buffer, marked = false): unknown {
  // Slicing one string is much cheaper than decoding each value by itself.
  const ascii = isAscii(frame) ? frame.toString('latin1') : undefined;
  const text = (start: number, end: number): string | Buffer =>
    ascii === undefined ? textOrBytes(frame.subarray(start, end)) : ascii.slice(start, end);
  let at = 0;

  const next = (depth: number): unknown => {
    if (depth > DEEPEST) throw new Error(`it is nested deeper than ${DEEPEST} levels`);
    const first = at;
    const shape = SHAPES[frame[first] as number];
    let count = 0;
    for (at++; at < frame.length && frame[at] !== 10; at++)
      if (frame[at] !== 13) count = count * 10 + (frame[at] as number) - 48;
    at++;
    const mark = String.fromCharCode(frame[first] as number);
    let value: unknown;
    if (shape === LINE) value = scalar(mark, String(text(first + 1, at - 2)));
    else if (frame[first + 1] === 0x2d) value = null;
    else if (shape === BULK) {
      value = text(at, at + count);
      at += count + 2;
    } else {
      const items: unknown[] = [];
      for (let left = shape === LIST ? count : 2 * count; left > 0; left--) items.push(next(depth + 1));
      if (shape === ATTRIBUTES) return next(depth + 1);
      value = items;
    }
    return marked ? { mark, value } : value;
  };
  return next(0);
}

function scalar(mark: string, text: string): unknown {
  if (mark === '_') return null;
  if (mark === '#') return text === 't';
  return mark === ':' && Number.isSafeInteger(Number(text)) ? Number(text) : text;
}

function write(value: unknown, like?: Marked): Buffer {
  const mark = like?.mark ?? '$';
  if (Array.isArray(value)) {
    const before = Array.isArray(like?.value) ? (like.value as Marked[]) : undefined;
    const head =
      mark === '%' && value.length % 2 === 0
        ? `%${value.length / 2}`
        : `${'~>'.includes(mark) ? mark : '*'}${value.length}`;
    return Buffer.concat([line(head), ...value.map((item, index) => write(item, before?.[index]))]);
  }
  if (value === null || value === undefined)
    return line(mark === '_' ? '_' : `${mark === '*' ? '*' : '$'}-1`);
  if (typeof value === 'boolean') return line(mark === '#' ? `#${value ? 't' : 'f'}` : `:${Number(value)}`);
  const bytes = bytesOf(value);
  const fits = ':('.includes(mark) ? /^-?\d+$/ : /^[^\r\n]*$/;
  if ('+-,:('.includes(mark) && fits.test(String(value))) return line(`${mark}${value}`);
  return Buffer.concat([line(`${'!='.includes(mark) ? mark : '$'}${bytes.length}`), bytes, CRLF]);
}

function line(text: string): Buffer {
  return Buffer.from(`${text}\r\n`);
}
