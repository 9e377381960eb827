import { bytesOf } from '../../rules/fields.ts';
import type { Frame } from '../frame.ts';
import { changesOf, LazyFields } from '../lazy-fields.ts';
import { Words } from '../words.ts';
import { inlineWords } from './inline.ts';
import { STAR } from './scanner.ts';
import { type Marked, parse, textAt, wordAt, write } from './values.ts';

const OF_A_COMMAND = ['command', 'key', 'args'];
const OF_A_REPLY = ['value', 'request'];

const names = new Words((word) => word.toString().toUpperCase());
const nameAt = (frame: Buffer, start: number, end: number): string => names.at(frame, start, end);

/** A client's command, or one that a primary sends to its replica. */
export class Command extends LazyFields {
  readonly names = OF_A_COMMAND;
  readonly frame: Frame;
  /** In capitals. */
  readonly name: string;

  constructor(frame: Frame, name: string) {
    super();
    this.frame = frame;
    this.name = name;
  }

  /** Undefined for an empty one, which Redis passes over. */
  static in(frame: Frame): Command | undefined {
    const name = keywordAt(frame.bytes, 0);
    return name === undefined ? undefined : new Command(frame, name);
  }

  get(name: string): unknown {
    if (name === 'command') return this.name;
    if (name === 'key') return this.once(name, () => this.#key());
    return name === 'args' ? this.once(name, () => wordsOf(this.frame.whole()).slice(1)) : undefined;
  }

  #key(): unknown {
    const { bytes } = this.frame;
    const early = bytes[0] === STAR ? wordAt(bytes, 1, textAt) : inlineWords(bytes)[1];
    return early ?? (this.get('args') as unknown[])[0];
  }

  encode(changed: LazyFields): Buffer | undefined {
    const changes = changesOf(changed, [...OF_A_COMMAND, 'value']);
    if ('value' in changes) return undefined;
    const args = [changed.get('args')].flat();
    if ('key' in changes) args[0] = changes.key;
    return write([changed.get('command'), ...args].map(bytesOf));
  }
}

export class Reply extends LazyFields {
  readonly names = OF_A_REPLY;
  readonly #frame: Frame;
  readonly #request: Command | undefined;

  constructor(frame: Frame, request: Command | undefined) {
    super();
    this.#frame = frame;
    this.#request = request;
  }

  get(name: string): unknown {
    if (name === 'value') return this.once(name, () => parse(this.#frame.whole()));
    return name === 'request' ? this.#request : undefined;
  }

  override forget(): void {
    super.forget();
    this.#request?.forget();
  }

  encode(changed: LazyFields): Buffer | undefined {
    const changes = changesOf(changed, ['value', ...OF_A_COMMAND]);
    return 'value' in changes ? write(changes.value, parse(this.#frame.whole(), true) as Marked) : undefined;
  }
}

/** One of the first words of a command or a pushed message, in capitals. */
export function keywordAt(bytes: Buffer, index: number, isList = bytes[0] === STAR): string | undefined {
  return isList ? wordAt(bytes, index, nameAt) : inlineWords(bytes)[index]?.toString().toUpperCase();
}

export function wordsOf(bytes: Buffer): unknown[] {
  return bytes[0] === STAR ? (parse(bytes) as unknown[]) : inlineWords(bytes);
}
