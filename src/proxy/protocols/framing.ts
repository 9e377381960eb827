import { messageOf } from '../../core/errors.ts';
import type { Codec, FrameSink } from './translator.ts';

export const MORE = -1;
export const EMPTY: Buffer = Buffer.alloc(0);

/** Finds where messages end, seeing each byte once, so that a message in many pieces costs no more. */
export interface Scanner {
  /** The index in `chunk` just past the current message, or `MORE`. Throws if the stream makes no sense. */
  scan(chunk: Buffer, start: number): number;
  /** Set while the bytes belong to the last message, and must not wait for their end. */
  streaming?: boolean;
  /** Set while the end of the stream would complete the message. */
  endsAtClose?: boolean;
}

/** Cuts a stream into frames. Whatever happens, each byte reaches the sink once and in order. */
export function framer(
  scanner: Scanner,
  sink: FrameSink,
  limit: number,
): Pick<Codec, 'read' | 'end' | 'midway'> {
  let held: Buffer[] = [];
  let size = 0;
  let oversized = false;
  let lost = false;

  const take = (): Buffer => {
    const bytes = Buffer.concat(held, size);
    held = [];
    size = 0;
    return bytes;
  };

  const add = (piece: Buffer, whole: boolean): void => {
    if (!oversized && size + piece.length > limit) {
      oversized = true;
      sink.problem(`a message is larger than the limit of ${limit} bytes, and passes unread`);
      if (size > 0) sink.pass(take());
    }
    if (oversized) sink.pass(piece);
    else if (whole && size === 0) sink.message(piece);
    else {
      held.push(piece);
      size += piece.length;
      if (whole) sink.message(take());
    }
    if (whole) oversized = false;
  };

  return {
    read(chunk) {
      let start = 0;
      while (start < chunk.length && !lost) {
        const { streaming } = scanner;
        let end: number;
        try {
          end = scanner.scan(chunk, start);
        } catch (error) {
          lost = true;
          sink.problem(`${messageOf(error)}, so the rest of this connection passes unread`);
          if (size > 0) sink.pass(take());
          break;
        }
        const stop = end === MORE ? chunk.length : end;
        const piece = stop - start === chunk.length ? chunk : chunk.subarray(start, stop);
        if (streaming) sink.rest(piece);
        else add(piece, end !== MORE);
        start = stop;
      }
      if (start < chunk.length) sink.pass(chunk.subarray(start));
    },
    midway: () => oversized || lost || scanner.streaming === true,
    end() {
      if (size === 0) return;
      if (scanner.endsAtClose) return sink.message(take());
      sink.problem(`the connection ended ${size} bytes into a message`);
      sink.pass(take());
    },
  };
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
