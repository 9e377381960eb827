import { Buffer } from 'node:buffer';
import { messageOf } from '../../core/errors.ts';
import { Frame, HEAD_SIZE } from './frame.ts';
import type { FrameSink, Framing } from './translator.ts';

export const MORE = -1;
export const EMPTY: Buffer = Buffer.alloc(0);
/** About what a piece costs beside its bytes. */
const PIECE_OVERHEAD = 256;

/** Finds where messages end, seeing each byte once, so that a message in many pieces costs no more. */
export interface Scanner {
  /** The index in `chunk` just past the current message, or `MORE`. Throws if the stream makes no sense. */
  scan(chunk: Buffer, start: number): number;
  /** Set while the bytes belong to the last message, and must not wait for their end. */
  streaming?: boolean;
  /** Set while they belong to no message. */
  passing?: boolean;
  /** Set while the end of the stream would complete the message. */
  endsAtClose?: boolean;
  /** The bytes of which it keeps a copy. */
  stored?: number;
  /** Whether these first bytes of a message tell its type. Rules then see it at any size. */
  headed?(size: number): boolean;
  /** Set if the codec can do without a message that no rule is there to see. */
  stateless?: boolean;
  /** Is called when the sink has had the last byte of a message. */
  ended?(): void;
}

/** Cuts a stream into frames. Whatever happens, each byte reaches the sink once and in order. */
export class Framer implements Framing {
  readonly #scanner: Scanner;
  readonly #sink: FrameSink;
  readonly #limit: number;
  /** The sink has seen the start of a message that is `begun` or `flowing`, and will see none that is `unread`. */
  #state: 'held' | 'begun' | 'flowing' | 'unread' = 'held';
  #size = 0;
  #isLost = false;
  #charged = 0;
  #pieces: Buffer[] = [];

  constructor(scanner: Scanner, sink: FrameSink, limit: number) {
    this.#scanner = scanner;
    this.#sink = sink;
    this.#limit = limit;
  }

  read(chunk: Buffer): number {
    const scanner = this.#scanner;
    const sink = this.#sink;
    const { length } = chunk;
    let start = 0;
    while (start < length && !this.#isLost) {
      if (sink.isFull()) return start;
      const { streaming, passing } = scanner;
      let end: number;
      try {
        end = scanner.scan(chunk, start);
      } catch (error) {
        this.#giveUp(`${messageOf(error)}, so the rest of this connection passes unread`);
        break;
      }
      const stop = end === MORE ? length : end;
      if (passing) sink.pass(chunk.subarray(start, stop));
      else if (streaming) sink.rest(chunk.subarray(start, stop));
      else if (end !== MORE && this.#state === 'held' && this.#size === 0 && end - start <= this.#limit)
        sink.message(new Frame(chunk, scanner.streaming ? 'streamed' : 'whole', start, end));
      else this.#add(chunk.subarray(start, stop), end !== MORE);
      if (end !== MORE && !scanner.streaming) scanner.ended?.();
      start = stop;
    }
    if (start < length) sink.pass(chunk.subarray(start));
    return length;
  }

  release(why?: string): void {
    if (this.#state === 'begun' || this.#isHeaded()) this.#release(why);
  }

  midway(): boolean {
    const { streaming, passing } = this.#scanner;
    return this.#state === 'flowing' || this.#state === 'unread' || this.#isLost || !!streaming || !!passing;
  }

  end(): void {
    if (this.#size === 0) return;
    if (this.#scanner.endsAtClose) this.#finish();
    else this.#giveUp(`the connection ended ${this.#size} bytes into a message`);
  }

  #isHeaded(): boolean {
    return this.#scanner.headed?.(this.#size) ?? true;
  }

  #add(piece: Buffer, isLast: boolean): void {
    if (this.#state === 'flowing') this.#sink.rest(piece);
    else if (this.#state === 'unread') this.#sink.pass(piece);
    else this.#hold(piece, isLast);
    if (isLast) this.#state = 'held';
  }

  #hold(piece: Buffer, isLast: boolean): void {
    const { headed, stateless } = this.#scanner;
    const limit = this.#limit;
    this.#pieces.push(piece);
    this.#size += piece.length;
    const size = this.#size;
    const isTyped = this.#state === 'begun' || isLast || this.#isHeaded();
    if (isLast && size <= limit) this.#finish();
    else if (isTyped && size > limit) this.#release(`a message is larger than the limit of ${limit} bytes`);
    else if (isTyped && this.#state === 'held' && headed && this.#sink.wants() !== 'whole') this.#begin();
    else if (stateless && size > HEAD_SIZE && this.#sink.wants() === 'none') this.#release();
    this.#charge();
  }

  #begin(): void {
    const start = joined(this.#pieces);
    this.#pieces = [start];
    this.#state = 'begun';
    this.#sink.begin(start);
  }

  #finish(): void {
    const frame = joined(this.#take());
    const wasBegun = this.#state === 'begun';
    this.#state = 'held';
    if (wasBegun) this.#sink.complete(frame);
    else this.#sink.message(new Frame(frame, this.#scanner.streaming ? 'streamed' : 'whole'));
  }

  #release(why?: string): void {
    const sink = this.#sink;
    if (this.#state === 'held' && this.#size > 0 && this.#scanner.headed) this.#begin();
    if (this.#state === 'begun') {
      this.#state = 'flowing';
      sink.streamed(why);
      for (const piece of this.#take().slice(1)) sink.rest(piece);
    } else if (this.#state === 'held' && this.#size > 0) {
      this.#state = 'unread';
      if (why) sink.problem(`${why}, and passes unread`);
      for (const piece of this.#take()) sink.pass(piece);
    }
  }

  #giveUp(what: string): void {
    this.#isLost = true;
    this.#sink.problem(what);
    if (this.#state === 'begun') this.#release();
    else for (const piece of this.#take()) this.#sink.pass(piece);
  }

  #take(): Buffer[] {
    const pieces = this.#pieces;
    this.#pieces = [];
    this.#size = 0;
    this.#charge();
    return pieces;
  }

  /** The charge falls only when the message is over, which is how the budget learns of that. */
  #charge(): void {
    const held = this.#size + this.#pieces.length * PIECE_OVERHEAD + (this.#scanner.stored ?? 0);
    const cost = this.#size && Math.max(this.#charged, held);
    this.#sink.share.add('unfinished', cost - this.#charged);
    this.#charged = cost;
  }
}

/** `Buffer.from` takes twice as long for a small one, as it first asks what it was given. */
export function copyOf(bytes: Buffer): Buffer {
  const copy = Buffer.allocUnsafe(bytes.length);
  copy.set(bytes);
  return copy;
}

export function joined(pieces: Buffer[]): Buffer {
  return pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
}

/** For frames whose first bytes tell their length. `lengthOf` gives undefined until it has seen enough. */
export function sized(lengthOf: (bytes: Buffer) => number | undefined, limit: number): Scanner {
  let store = EMPTY;
  let seen = 0;
  let left: number | undefined;

  const remember = (bytes: Buffer): Buffer => {
    if (seen + bytes.length > store.length) store = Buffer.concat([store], 2 * (seen + bytes.length));
    seen += bytes.copy(store, seen);
    return store.subarray(0, seen);
  };

  return {
    get stored() {
      return store.length;
    },
    scan(chunk, start) {
      const fresh = chunk.subarray(start);
      if (left === undefined) {
        const before = seen;
        const length = lengthOf(before > 0 ? remember(fresh) : fresh);
        if (length === undefined) {
          if (before === 0) remember(fresh);
          if (seen > limit) throw new Error(`no message ends within the limit of ${limit} bytes`);
          return MORE;
        }
        if (!Number.isSafeInteger(length) || length <= before)
          throw new Error(`a message has the impossible length ${length}`);
        left = length - before;
        seen = 0;
        store = EMPTY;
      }
      if (left > fresh.length) {
        left -= fresh.length;
        return MORE;
      }
      const end = start + left;
      left = undefined;
      return end;
    },
  };
}
