import { HEADER_NAME } from '../../rules/responses.ts';
import type { Exchange } from '../translator.ts';
import { Words } from '../words.ts';

const LF = 10;
const CR = 13;
const SPACE = 32;
const COLON = 0x3a;
const VERSION = Buffer.from('http/1.');
const CONTENT_LENGTH = Buffer.from('content-length');
const CONTENT_TYPE = Buffer.from('content-type');
const TRANSFER_ENCODING = Buffer.from('transfer-encoding');
const EXPECT = Buffer.from('expect');
const EVENT_STREAM = Buffer.from('text/event-stream');
const CONTINUE = Buffer.from('100-continue');

/** The first letters of the headers that are read at once. */
const INITIALS = new Uint8Array(256).map((_, byte) =>
  Number([CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING, EXPECT].some((name) => name[0] === (byte | 32))),
);

const isVersion = new Words((word) => /^HTTP\/1\.[01]$/.test(word.toString()));
const methods = new Words((word) => HEADER_NAME.exec(word.toString('latin1'))?.[0]);

export type Headers = Record<string, string | string[]>;

/** The start line and the headers. Only what delimits the message is parsed at once, and from the bytes. */
export class Head implements Exchange {
  /** With the blank line, and so where the body starts. */
  size = 0;
  method: string | undefined;
  status: number | undefined;
  /** NaN if it is not one number. */
  contentLength: number | undefined;
  isChunked = false;
  /** A client that expects 100 Continue holds its body back, and an event stream never ends. */
  flows = false;
  taken: Exchange['taken'];
  readonly #source: Buffer;
  readonly #start: number;
  #pathStart = 0;
  #pathEnd = 0;
  #path: string | undefined;

  private constructor(source: Buffer, start: number) {
    this.#source = source;
    this.#start = start;
  }

  /** Undefined if the bytes end before the head does. Throws if they are not HTTP/1. */
  static read(bytes: Buffer, start = 0): Head | undefined {
    let head: Head | undefined;
    for (let line = start; ; ) {
      const isBlank = bytes[line] === LF || (bytes[line] === CR && bytes[line + 1] === LF);
      const end = isBlank ? line + Number(bytes[line] === CR) : bytes.indexOf(LF, line);
      if (end < 0) return undefined;
      if (!isBlank) {
        if (head && INITIALS[bytes[line] as number]) head.#readHeader(line, end);
        else head ??= new Head(bytes, start).#readStartLine(line, end);
      } else if (head) {
        head.size = end + 1 - start;
        return head;
      }
      line = end + 1;
    }
  }

  get path(): string | undefined {
    if (this.method) this.#path ??= this.#source.toString('latin1', this.#pathStart, this.#pathEnd);
    return this.#path;
  }

  #readStartLine(line: number, end: number): Head {
    const bytes = this.#source;
    const status =
      hasAt(bytes, line, VERSION) && bytes[line + 8] === SPACE ? numberIn(bytes, line + 9, line + 12) : 0;
    if (status >= 100 && (bytes[line + 12] as number) <= SPACE) this.status = status;
    else this.#readRequestLine(line, bytes[end - 1] === CR ? end - 1 : end);
    return this;
  }

  #readRequestLine(line: number, end: number): void {
    const bytes = this.#source;
    const methodEnd = wordEnd(bytes, line);
    const pathEnd = methodEnd < end ? wordEnd(bytes, methodEnd + 1) : end;
    const isParted = bytes[methodEnd] === SPACE && bytes[pathEnd] === SPACE && pathEnd > methodEnd + 1;
    if (isParted && isVersion.at(bytes, pathEnd + 1, end)) this.method = methods.at(bytes, line, methodEnd);
    if (!this.method) throw new Error('this is not HTTP/1');
    this.#pathStart = methodEnd + 1;
    this.#pathEnd = pathEnd;
  }

  #readHeader(line: number, end: number): void {
    const bytes = this.#source;
    if (isNamed(bytes, line, end, CONTENT_LENGTH)) {
      const length = numberIn(bytes, valueAfter(bytes, line, CONTENT_LENGTH), end);
      this.contentLength = (this.contentLength ?? length) === length ? length : Number.NaN;
    } else if (isNamed(bytes, line, end, CONTENT_TYPE))
      this.flows ||= hasAt(bytes, valueAfter(bytes, line, CONTENT_TYPE), EVENT_STREAM);
    else if (isNamed(bytes, line, end, TRANSFER_ENCODING))
      this.isChunked = bytes.toString('latin1', line, end).trimEnd().toLowerCase().endsWith('chunked');
    else if (isNamed(bytes, line, end, EXPECT))
      this.flows ||= hasAt(bytes, valueAfter(bytes, line, EXPECT), CONTINUE);
  }

  /** As they came. */
  get lines(): [start: string, ...headers: string[]] {
    return this.#source
      .toString('latin1', this.#start, this.#start + this.size)
      .replace(/^[\r\n]+/, '')
      .split(/\r?\n/)
      .slice(0, -2) as [string];
  }

  /** By lower-case name. A repeated header is joined with commas, except `set-cookie`, which becomes a list. */
  headers(): Headers {
    const headers = new Map<string, string | string[]>();
    for (const line of this.lines.slice(1)) {
      const [name, value] = splitHeader(line);
      const before = headers.get(name);
      if (before === undefined) headers.set(name, value);
      else headers.set(name, name === 'set-cookie' ? [before, value].flat() : `${before}, ${value}`);
    }
    return Object.fromEntries(headers);
  }
}

export function splitHeader(line: string): [name: string, value: string] {
  const colon = line.indexOf(':');
  return [line.slice(0, Math.max(colon, 0)).toLowerCase(), line.slice(colon + 1).trim()];
}

/** Of a message that the scanner has passed, or that was written here. */
export function headOf(frame: Buffer | string): Head {
  return Head.read(typeof frame === 'string' ? Buffer.from(frame, 'latin1') : frame) as Head;
}

/** Whether a response can have no body, whatever its headers say. */
export function isBodiless(status: number, requestMethod?: string): boolean {
  return status < 200 || status === 204 || status === 304 || requestMethod === 'HEAD';
}

function wordEnd(bytes: Buffer, start: number): number {
  let at = start;
  while ((bytes[at] as number) > SPACE) at++;
  return at;
}

function isNamed(bytes: Buffer, line: number, end: number, name: Buffer): boolean {
  return line + name.length < end && bytes[line + name.length] === COLON && hasAt(bytes, line, name);
}

/** In any letter case. `text` is in lower case. */
function hasAt(bytes: Buffer, start: number, text: Buffer): boolean {
  for (let index = 0; index < text.length; index++) {
    const byte = bytes[start + index] as number;
    if (byte !== text[index] && (byte < 65 || byte > 90 || byte + 32 !== text[index])) return false;
  }
  return true;
}

function valueAfter(bytes: Buffer, line: number, name: Buffer): number {
  let at = line + name.length + 1;
  while (bytes[at] === SPACE || bytes[at] === 9) at++;
  return at;
}

/** NaN unless it is digits, which only white space may follow. */
function numberIn(bytes: Buffer, start: number, end: number): number {
  let last = end;
  while (last > start && (bytes[last - 1] as number) <= 32) last--;
  let number = last > start && last - start <= 15 ? 0 : Number.NaN;
  for (let at = start; at < last; at++) {
    const digit = (bytes[at] as number) - 48;
    number = digit >= 0 && digit <= 9 ? number * 10 + digit : Number.NaN;
  }
  return number;
}
