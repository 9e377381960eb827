import type { Connection } from './connection.ts';
import type { Field } from './fields.ts';
import { ErrorCode, Flag, Frame, MAX_FRAME } from './frames.ts';

/** The most that the proxy holds of one direction of one call. */
export const STREAM_WINDOW = 256 * 1024;

/** Where data came from. Its sender may send as much again once it has been given credit. */
export interface Source {
  credit(bytes: number): void;
}

/** One direction of a call. A relay is two streams, each the other's sink, and a fault stands between them. */
export interface Sink {
  headers(fields: readonly Field[], end: boolean): void;
  /** Owes `source` credit for the chunk, once that has been sent on or dropped. */
  data(chunk: Buffer, end: boolean, source: Source): void;
  /** `lost` says why, when it was the whole connection that ended. */
  reset(code: number, lost?: string): void;
}

export const NO_BYTES: Buffer = Buffer.alloc(0);
export const NO_SOURCE: Source = { credit() {} };
export const DISCARD: Sink = {
  headers() {},
  data: (chunk, _end, source) => source.credit(chunk.length),
  reset() {},
};

type Queued =
  | { fields: readonly Field[]; end: boolean }
  | { chunk: Buffer; end: boolean; source: Source }
  | { code: number };

/** An HTTP/2 stream. As a `Sink` it sends to the peer, and what the peer sends goes to `sink`. */
export class Stream implements Sink, Source {
  /** 0 while a call to the upstream waits for its turn. */
  id = 0;
  sink: Sink = DISCARD;
  sendWindow = 0;
  receiveWindow = STREAM_WINDOW;
  sentEnd = false;
  receivedEnd = false;
  closed = false;
  readonly #connection: Connection;
  #queue: Queued[] = [];
  #owed = 0;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  headers(fields: readonly Field[], end: boolean): void {
    if (this.closed || this.sentEnd) return;
    if (this.#queue.length === 0 && (this.id > 0 || this.#connection.begin(this)))
      this.#sendHeaders(fields, end);
    else this.#queue.push({ fields, end });
  }

  data(chunk: Buffer, end: boolean, source: Source): void {
    if (this.closed || this.sentEnd) {
      source.credit(chunk.length);
      return;
    }
    const rest = this.#queue.length === 0 ? this.#sendData(chunk, end, source) : chunk;
    if (rest) this.#queue.push({ chunk: rest, end, source });
  }

  /** A client first gets what was sent before the reset. The upstream hears of a cancellation at once. */
  reset(code: number): void {
    if (this.closed) return;
    if (this.#connection.isServer && this.#queue.length > 0) this.#queue.push({ code });
    else this.#sendReset(code);
  }

  credit(bytes: number): void {
    this.#owed += bytes;
    if (this.#owed < STREAM_WINDOW / 4 || this.receivedEnd || this.closed) return;
    this.#connection.writer.number(Frame.window, this.id, this.#owed);
    this.receiveWindow += this.#owed;
    this.#owed = 0;
  }

  /** Sends as much of the queue as the windows allow. */
  pump(): void {
    const queue = this.#queue;
    let sent = 0;
    for (; sent < queue.length && !this.closed; sent++) {
      const next = queue[sent] as Queued;
      if ('fields' in next) this.#sendHeaders(next.fields, next.end);
      else if ('code' in next) this.#sendReset(next.code);
      else {
        const rest = this.#sendData(next.chunk, next.end, next.source);
        next.chunk = rest ?? NO_BYTES;
        if (rest) break;
      }
    }
    queue.splice(0, sent);
  }

  /** The peer has sent all that it will. */
  ended(): void {
    this.receivedEnd = true;
    if (this.sentEnd) this.#close();
  }

  /** The peer has reset the stream, or the connection is gone. */
  abort(code: number, lost?: string): void {
    if (this.closed) return;
    this.#close();
    this.sink.reset(code, lost);
  }

  #sendHeaders(fields: readonly Field[], end: boolean): void {
    this.#connection.writer.headers(this.id, fields, end);
    if (end) this.#finished();
  }

  /** Returns what must wait. */
  #sendData(chunk: Buffer, end: boolean, source: Source): Buffer | undefined {
    const connection = this.#connection;
    for (let rest = chunk; ; ) {
      const room = Math.min(MAX_FRAME, this.sendWindow, connection.room());
      if (room <= 0 && rest.length > 0) {
        if (this.sendWindow > 0) connection.waitForRoom(this);
        return rest;
      }
      const whole = rest.length <= Math.max(room, 0);
      const part = whole ? rest : rest.subarray(0, room);
      connection.writer.frame(Frame.data, whole && end ? Flag.endStream : 0, this.id, part);
      this.sendWindow -= part.length;
      connection.sendWindow -= part.length;
      source.credit(part.length);
      if (whole) break;
      rest = rest.subarray(room);
    }
    if (end) this.#finished();
    return undefined;
  }

  #sendReset(code: number): void {
    if (this.id > 0) this.#connection.writer.number(Frame.reset, this.id, code);
    this.#close();
  }

  #finished(): void {
    this.sentEnd = true;
    if (this.receivedEnd) this.#close();
  }

  #close(): void {
    if (this.closed) return;
    this.closed = true;
    if (this.#queue.length > 0) this.#queue = [];
    this.#connection.forget(this);
  }

  /** Ends a stream on which the peer broke the rules. */
  refuse(code: number = ErrorCode.protocol): void {
    this.#sendReset(code);
    this.sink.reset(code);
  }
}
