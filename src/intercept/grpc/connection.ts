import type { Socket } from 'node:net';
import { messageOf } from '../../core/errors.ts';
import type { Field } from './fields.ts';
import {
  DEFAULT_WINDOW,
  ErrorCode,
  Flag,
  Frame,
  frameReader,
  MAX_WINDOW,
  type OnFrame,
  PREFACE,
  ProtocolError,
  paddingOf,
  Setting,
} from './frames.ts';
import { HeaderDecoder } from './hpack.ts';
import { NO_BYTES, STREAM_WINDOW, Stream } from './stream.ts';
import { FrameWriter } from './writer.ts';

export const MAX_STREAMS = 10_000;
/** Renewed on receipt, so that one stalled call never holds up the others. */
const CONNECTION_WINDOW = 16 * 2 ** 20;
const GREETING_MS = 10_000;
const GOODBYE_MS = 1000;

export interface ConnectionEvents {
  /** Given for the server's end. It sets the stream's sink, which gets all that follows these headers. */
  onCall?(stream: Stream, fields: Field[], end: boolean): void;
  /** `problem` is set when the peer never spoke HTTP/2, or broke its rules. */
  onClose(problem?: string): void;
}

/** One end of an HTTP/2 connection. */
export class Connection {
  readonly isServer: boolean;
  readonly writer: FrameWriter;
  sendWindow = DEFAULT_WINDOW;
  /** False once no further call may be opened on it. */
  usable = true;
  readonly #socket: Socket;
  readonly #events: ConnectionEvents;
  readonly #decoder = new HeaderDecoder();
  readonly #streams = new Map<number, Stream>();
  readonly #unbegun = new Set<Stream>();
  readonly #blocked = new Set<Stream>();
  readonly #greeting: NodeJS.Timeout;
  #lastId = -1;
  #peerWindow = DEFAULT_WINDOW;
  /** No call begins before the peer's settings have come. */
  #peerStreams = 0;
  #greeted = false;
  #received = 0;
  #closed = false;

  constructor(socket: Socket, events: ConnectionEvents) {
    this.isServer = events.onCall !== undefined;
    this.#socket = socket;
    this.#events = events;
    this.writer = new FrameWriter(socket, this.#unblock);
    const read = frameReader(this.isServer, this.#onFrame);
    socket.setNoDelay(true).setKeepAlive(true, 30_000);
    socket.on('data', (chunk) => {
      try {
        if (!this.#closed) read(chunk);
      } catch (error) {
        if (!(error instanceof ProtocolError)) throw error;
        this.close(`it sent ${error.message}`, error.code);
      }
    });
    socket.on('error', (error) => this.close(messageOf(error) || (error as NodeJS.ErrnoException).code));
    for (const event of ['end', 'close']) socket.on(event, () => this.close('it closed the connection'));
    this.#greeting = setTimeout(() => this.close('it did not answer within 10s'), GREETING_MS);

    if (!this.isServer) socket.write(PREFACE);
    const settings = Buffer.alloc(12);
    settings.writeUInt32BE(STREAM_WINDOW, settings.writeUInt16BE(Setting.window));
    settings.writeUInt16BE(this.isServer ? Setting.streams : Setting.push, 6);
    settings.writeUInt32BE(this.isServer ? MAX_STREAMS : 0, 8);
    this.writer.frame(Frame.settings, 0, 0, settings);
    this.writer.number(Frame.window, 0, CONNECTION_WINDOW - DEFAULT_WINDOW);
  }

  /** Gives a call to the upstream its id, or else has it wait until the upstream takes another. */
  begin(stream: Stream): boolean {
    if (this.#streams.size >= this.#peerStreams) {
      this.#unbegun.add(stream);
      return false;
    }
    this.#adopt(stream, this.#lastId + 2);
    if (this.#lastId > MAX_WINDOW - 4 * MAX_STREAMS) this.usable = false;
    return true;
  }

  room(): number {
    return this.writer.congested ? 0 : this.sendWindow;
  }

  waitForRoom(stream: Stream): void {
    this.#blocked.add(stream);
  }

  forget(stream: Stream): void {
    this.#streams.delete(stream.id);
    if (this.#blocked.size > 0) this.#blocked.delete(stream);
    if (this.#unbegun.size > 0 && !this.#unbegun.delete(stream)) this.#beginWaiting();
    if (!this.usable) queueMicrotask(this.#closeIfIdle);
  }

  /** `reason` is for an end that the peer or the network brought about. */
  close(reason?: string, code: number = ErrorCode.none): void {
    if (this.#closed) return;
    this.#closed = true;
    this.usable = false;
    this.#peerStreams = 0;
    clearTimeout(this.#greeting);
    for (const stream of [...this.#unbegun, ...this.#streams.values()])
      stream.abort(ErrorCode.cancel, reason);
    const goodbye = Buffer.alloc(8);
    goodbye.writeUInt32BE(code, goodbye.writeUInt32BE(this.isServer ? Math.max(this.#lastId, 0) : 0));
    this.writer.frame(Frame.goAway, 0, 0, goodbye);
    this.writer.flush();
    // Ending it, and reading on, lets the peer have what was written, which a reset could take from it.
    const socket = this.#socket.end();
    setTimeout(() => socket.destroy(), GOODBYE_MS).unref();
    this.#events.onClose(code !== ErrorCode.none || (!this.#greeted && !this.isServer) ? reason : undefined);
  }

  readonly #onFrame: OnFrame = (type, flags, id, input, start, end) => {
    if (this.#closed) return;
    const stream = this.#streams.get(id);
    if (type === Frame.headers)
      this.#onHeaders(id, stream, this.#decoder.decode(input, start, end), (flags & Flag.endStream) > 0);
    else if (type === Frame.data) this.#onData(stream, flags, input, start, end);
    else if (type === Frame.reset) stream?.abort(input.readUInt32BE(start));
    else if (type === Frame.window)
      this.#onWindow(id === 0 ? this : stream, input.readInt32BE(start) & MAX_WINDOW);
    else if (type === Frame.settings && !(flags & Flag.ack)) this.#onSettings(input.subarray(start, end));
    else if (type === Frame.ping && !(flags & Flag.ack))
      this.writer.frame(Frame.ping, Flag.ack, 0, input.subarray(start, start + 8));
    else if (type === Frame.goAway && !this.isServer) this.#onGoAway(input.readInt32BE(start) & MAX_WINDOW);
    else if (type === Frame.push) throw new ProtocolError('a push, which was not allowed');
  };

  #onHeaders(id: number, known: Stream | undefined, fields: Field[], end: boolean): void {
    if (known?.receivedEnd) known.refuse();
    else if (known) {
      if (end) known.ended();
      known.sink.headers(fields, end);
    } else if (this.#events.onCall && id > this.#lastId) {
      if (id % 2 === 0) throw new ProtocolError('a call with an even id');
      const stream = new Stream(this);
      this.#adopt(stream, id);
      stream.receivedEnd = end;
      if (this.#streams.size > MAX_STREAMS) stream.refuse(ErrorCode.refused);
      else this.#events.onCall(stream, fields, end);
    }
  }

  #onData(stream: Stream | undefined, flags: number, input: Buffer, start: number, end: number): void {
    this.#received += end - start;
    if (this.#received >= CONNECTION_WINDOW / 2) {
      this.writer.number(Frame.window, 0, this.#received);
      this.#received = 0;
    }
    const from = start + (flags & Flag.padded ? 1 : 0);
    const to = end - paddingOf(flags, input, start);
    if (from > to) throw new ProtocolError('more padding than payload');
    if (!stream) return;
    stream.receiveWindow -= end - start;
    if (stream.receiveWindow < 0)
      throw new ProtocolError('more data than it had credit for', ErrorCode.flowControl);
    if (stream.receivedEnd) {
      stream.refuse();
      return;
    }
    const last = (flags & Flag.endStream) > 0;
    if (last) stream.ended();
    if (flags & Flag.padded) stream.credit(end - start - (to - from));
    if (last || to > from) stream.sink.data(input.subarray(from, to), last, stream);
  }

  #onWindow(owner: Connection | Stream | undefined, bytes: number): void {
    if (!owner) return;
    owner.sendWindow += bytes;
    if (owner.sendWindow > MAX_WINDOW) throw new ProtocolError('too much credit', ErrorCode.flowControl);
    if (owner instanceof Stream) owner.pump();
    else this.#unblock();
  }

  #onSettings(payload: Buffer): void {
    if (payload.length % 6 > 0) throw new ProtocolError('torn settings', ErrorCode.frameSize);
    if (!this.#greeted) this.#peerStreams = Infinity;
    this.#greeted = true;
    clearTimeout(this.#greeting);
    const before = this.#peerWindow;
    for (let at = 0; at < payload.length; at += 6) {
      const [key, value] = [payload.readUInt16BE(at), payload.readUInt32BE(at + 2)];
      if (key === Setting.tableSize) this.writer.encoder.setLimit(value);
      else if (key === Setting.streams) this.#peerStreams = value;
      else if (key === Setting.window) this.#peerWindow = value;
    }
    this.writer.frame(Frame.settings, Flag.ack, 0, NO_BYTES);
    const change = this.#peerWindow - before;
    if (change !== 0) for (const stream of [...this.#streams.values()]) this.#onWindow(stream, change);
    this.#beginWaiting();
  }

  /** A call that the upstream never took is refused, which tells its client that a retry is safe. */
  #onGoAway(lastTaken: number): void {
    this.usable = false;
    queueMicrotask(this.#closeIfIdle);
    for (const stream of [...this.#unbegun, ...this.#streams.values()])
      if (stream.id === 0 || stream.id > lastTaken) stream.abort(ErrorCode.refused);
  }

  #adopt(stream: Stream, id: number): void {
    stream.id = this.#lastId = id;
    stream.sendWindow = this.#peerWindow;
    this.#streams.set(id, stream);
  }

  #beginWaiting(): void {
    for (const stream of this.#unbegun) {
      if (!this.begin(stream)) return;
      this.#unbegun.delete(stream);
      stream.pump();
    }
  }

  /** A stream that is blocked again goes to the back, so that all take turns. */
  readonly #unblock = (): void => {
    if (this.#blocked.size === 0) return;
    for (const stream of this.#blocked) {
      if (this.room() <= 0) return;
      this.#blocked.delete(stream);
      stream.pump();
    }
  };

  readonly #closeIfIdle = (): void => {
    if (this.#streams.size + this.#unbegun.size === 0) this.close();
  };
}
