import { isAscii } from 'node:buffer';
import { show } from '../../../core/validate.ts';
import { bytesOf, textOrBytes } from '../../rules/fields.ts';
import { ATTRIBUTES, BULK, LINE, LIST, SHAPES } from './scanner.ts';

const DEEPEST = 64;
const CRLF = Buffer.from('\r\n');
/** A verbatim string begins with its format, such as `txt:`. */
const FORMAT = 4;

/** A value with the mark that it came under, by which a changed reply keeps its kinds. */
export interface Marked {
  mark: string;
  value: unknown;
  /** Where its text lies in the frame. */
  start: number;
  end: number;
  format?: string;
}

/** The frame is whole, and its lengths are numbers. Maps are flat lists, as in RESP2. */
export function parse(frame: Buffer, marked = false): unknown {
  // Slicing one string is much cheaper than decoding each value of a list by itself.
  const ascii =
    (SHAPES[frame[0] as number] as number) >= LIST && isAscii(frame) ? frame.toString('latin1') : undefined;
  const text = (start: number, end: number): string | Buffer =>
    ascii === undefined ? textAt(frame, start, end) : ascii.slice(start, end);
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
    let start = first + 1;
    let end = at - 2;
    let value: unknown;
    let format: string | undefined;
    if (shape === LINE) value = scalar(mark, String(text(start, end)));
    else if (frame[first + 1] === 0x2d) value = null;
    else if (shape === BULK) {
      if (mark === '=' && count >= FORMAT) format = String(text(at, at + FORMAT));
      start = format ? at + FORMAT : at;
      end = at + count;
      value = text(start, end);
      at = end + 2;
    } else {
      const items: unknown[] = [];
      for (let left = shape === LIST ? count : 2 * count; left > 0; left--) items.push(next(depth + 1));
      if (shape === ATTRIBUTES) return next(depth + 1);
      value = items;
    }
    return marked ? ({ mark, value, start, end, format } satisfies Marked) : value;
  };
  return next(0);
}

/** What `read` makes of one of the strings at the start of a list. The frame may end anywhere, and so before it. */
export function wordAt<Word>(
  frame: Buffer,
  index: number,
  read: (frame: Buffer, start: number, end: number) => Word,
): Word | undefined {
  let at = 0;
  while (at < frame.length && frame[at++] !== 10);
  for (let left = index; at + 1 < frame.length && frame[at] === 0x24 && frame[at + 1] !== 0x2d; left--) {
    let count = 0;
    for (at++; at < frame.length && frame[at] !== 10; at++)
      if (frame[at] !== 13) count = count * 10 + (frame[at] as number) - 48;
    if (++at + count > frame.length) break;
    if (left === 0) return read(frame, at, at + count);
    at += count + 2;
  }
  return undefined;
}

/** Short text is mostly ASCII, which is cheaper to tell here than by a call into Node. */
export function textAt(frame: Buffer, start: number, end: number): string | Buffer {
  let bits = end - start > 256 ? 128 : 0;
  for (let at = start; at < end && bits < 128; at++) bits |= frame[at] as number;
  return bits < 128 ? frame.toString('latin1', start, end) : textOrBytes(frame.subarray(start, end));
}

/** The bytes of the last value in which a flipped bit leaves valid RESP. A nil or a boolean has none. */
export function damageable({ mark, value, start, end }: Marked): [start: number, end: number] | undefined {
  if (Array.isArray(value)) {
    for (const item of value.toReversed()) {
      const range = damageable(item);
      if (range) return range;
    }
    return undefined;
  }
  if (value === null || mark === '#' || start === end) return undefined;
  if (!':(,'.includes(mark)) return [start, end];
  // Only the last digit, as parsers refuse a leading zero, and -0.
  return /\d$/.test(`${value}`) && `${value}` !== '-1' ? [end - 1, end] : undefined;
}

function scalar(mark: string, text: string): unknown {
  if (mark === '_') return null;
  if (mark === '#') return text === 't';
  return mark === ':' && Number.isSafeInteger(Number(text)) ? Number(text) : text;
}

/** In the kind of the value that it is `like`, where it fits that. */
export function write(value: unknown, like?: Pick<Marked, 'mark' | 'format'> & { value?: unknown }): Buffer {
  const mark = like?.mark ?? '$';
  if (Array.isArray(value)) {
    const before = Array.isArray(like?.value) ? (like.value as Marked[]) : undefined;
    const head =
      mark === '%' && value.length % 2 === 0
        ? `%${value.length / 2}`
        : `${'~>'.includes(mark) ? mark : '*'}${value.length}`;
    return Buffer.concat([line(head), ...value.map((item, index) => write(item, before?.[index]))]);
  }
  if (value === null || value === undefined) {
    const isResp3 = !'$*+-:'.includes(mark);
    return line(isResp3 ? '_' : `${mark === '*' ? '*' : '$'}-1`);
  }
  if (typeof value === 'boolean') return line(mark === '#' ? `#${value ? 't' : 'f'}` : `:${Number(value)}`);
  if (typeof value === 'object' && !ArrayBuffer.isView(value))
    throw new Error(`expected a text, a number or a list, got ${show(value)}. A map is a flat list`);
  if (fitsLine(mark, String(value))) return line(`${mark}${value}`);
  const bytes = Buffer.concat([Buffer.from(like?.format ?? ''), bytesOf(value)]);
  return Buffer.concat([line(`${mark === '!' || like?.format ? mark : '$'}${bytes.length}`), bytes, CRLF]);
}

function fitsLine(mark: string, text: string): boolean {
  if (mark === ',') return /^-?(?:\d+(?:\.\d+)?(?:e[+-]?\d+)?|inf|nan)$/i.test(text);
  return ':('.includes(mark) ? /^-?\d+$/.test(text) : '+-'.includes(mark) && !/[\r\n]/.test(text);
}

function line(text: string): Buffer {
  return Buffer.from(`${text}\r\n`);
}
