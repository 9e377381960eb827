// After the startup packet, each message is a letter, a length of four bytes that counts itself, and its content.
import { textOrBytes } from '../../rules/fields.ts';
import { HEAD_SIZE } from '../frame.ts';
import { MORE, type Scanner } from '../framing.ts';

/** Where a message's content starts. */
export const CONTENT = 5;
const LONGEST_STARTUP = 10_000;
const FOREIGN = "this is not PostgreSQL's protocol";

export class PostgresScanner implements Scanner {
  /** Whether the next message has no letter. */
  isStartup: boolean;
  /** The bytes of the current message's letter and length that have come. */
  #seen = 0;
  #left = 0;

  constructor(isStartup: boolean) {
    this.isStartup = isStartup;
  }

  headed(size: number): boolean {
    return size > HEAD_SIZE;
  }

  scan(chunk: Buffer, start: number): number {
    const at = this.#seen < CONTENT ? this.#readLength(chunk, start) : start;
    if (this.#seen < CONTENT) return MORE;
    const taken = Math.min(this.#left, chunk.length - at);
    this.#left -= taken;
    if (this.#left > 0) return MORE;
    this.#seen = 0;
    return at + taken;
  }

  #readLength(chunk: Buffer, start: number): number {
    let at = start;
    let seen = this.#seen;
    let length = this.#left;
    if (seen === 0) {
      const first = chunk[at] as number;
      if (this.isStartup && first === 0x16) throw new Error('this is TLS, which the proxy does not read');
      if (!this.isStartup && (first < 0x31 || first > 0x7a)) throw new Error(FOREIGN);
      if (!this.isStartup) at++;
      seen++;
    }
    for (; seen < CONTENT && at < chunk.length; seen++) length = length * 256 + (chunk[at++] as number);
    if (seen === CONTENT && (length < 4 || (this.isStartup && length > LONGEST_STARTUP)))
      throw new Error(FOREIGN);
    this.#seen = seen;
    this.#left = seen === CONTENT ? length - 4 : length;
    return at;
  }
}

/** CommandComplete, EmptyQueryResponse or PortalSuspended. */
export function endsResult(letter: string): boolean {
  return letter === 'C' || letter === 'I' || letter === 's';
}

/** Each text ends with a zero byte. */
export function message(letter: string, ...parts: (string | Buffer)[]): Buffer {
  if (parts.some((part) => typeof part === 'string' && part.includes('\0')))
    throw new Error('a text for PostgreSQL cannot hold a zero byte');
  const content = parts.map((part) => (typeof part === 'string' ? Buffer.from(`${part}\0`) : part));
  const bytes = Buffer.concat([Buffer.from(`${letter}\0\0\0\0`), ...content]);
  bytes.writeUInt32BE(bytes.length - 1, 1);
  return bytes;
}

/** The index of the zero byte that ends the text at `start`, or the end of a frame that is cut short. */
export function textEnd(frame: Buffer, start: number): number {
  // Most are names of a few bytes, for which a call of `indexOf` costs more.
  for (let at = start; at < start + 16; at++) if (frame[at] === 0) return at;
  const end = frame.indexOf(0, start);
  return end < 0 ? frame.length : end;
}

/** The texts from `start` to the first empty one. */
export function textsIn(frame: Buffer, start: number): string[] {
  return frame.toString('utf8', start).split('\0').slice(0, -2);
}

/** Where each value lies, in a list that begins at `start` with its count. Null stands for NULL. */
export function valueRanges(frame: Buffer, start: number): ([start: number, end: number] | null)[] {
  let at = start + 2;
  return Array.from({ length: frame.readUInt16BE(start) }, () => {
    const length = frame.readInt32BE(at);
    at += 4 + Math.max(length, 0);
    return length < 0 ? null : [at - length, at];
  });
}

export function valuesIn(frame: Buffer, start: number): (string | Buffer | null)[] {
  return valueRanges(frame, start).map((range) => range && textOrBytes(frame.subarray(...range)));
}
