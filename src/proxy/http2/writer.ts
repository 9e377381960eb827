import type { Socket } from 'node:net';
import type { Field } from './fields.ts';
import { Flag, FRAME_HEADER, Frame, MAX_FRAME } from './frames.ts';
import { HeaderEncoder } from './hpack.ts';

const SLAB_BYTES = 16_384;
/** A payload of this size is handed to the socket as it is, and a smaller one is copied. */
const WORTH_A_WRITE = 2048;
/** Past this many unsent bytes, data waits in its stream, where it holds its sender back. */
const CONGESTED = 256 * 1024;
/** Other frames cannot wait, so a peer that asks for them and never reads is cut off here. */
const FLOODED = 32 * 2 ** 20;

/** Gathers the frames of one turn of the event loop into one system call. */
export class FrameWriter {
  readonly encoder = new HeaderEncoder();
  readonly #socket: Socket;
  readonly #onRoom: () => void;
  #slab = Buffer.alloc(0);
  #start = 0;
  #at = 0;
  #corked = false;

  constructor(socket: Socket, onRoom: () => void) {
    this.#socket = socket;
    this.#onRoom = onRoom;
    socket.on('drain', onRoom);
  }

  get congested(): boolean {
    return this.#socket.writableLength >= CONGESTED;
  }

  frame(type: number, flags: number, id: number, payload: Buffer): void {
    const copied = payload.length < WORTH_A_WRITE;
    this.#reserve(FRAME_HEADER + (copied ? payload.length : 0));
    this.#header(type, flags, id, payload.length);
    if (copied) {
      this.#slab.set(payload, this.#at);
      this.#at += payload.length;
    } else {
      this.#handOver();
      this.#socket.write(payload);
    }
  }

  /** A frame whose payload is one number. */
  number(type: number, id: number, value: number): void {
    this.#reserve(FRAME_HEADER + 4);
    this.#header(type, 0, id, 4);
    this.#at = this.#slab.writeUInt32BE(value, this.#at);
  }

  headers(id: number, fields: readonly Field[], end: boolean): void {
    const room = HeaderEncoder.room(fields);
    const flags = end ? Flag.endStream : 0;
    if (room <= MAX_FRAME) {
      this.#reserve(FRAME_HEADER + room);
      const start = this.#at + FRAME_HEADER;
      const stop = this.encoder.encode(fields, this.#slab, start);
      this.#header(Frame.headers, flags | Flag.endHeaders, id, stop - start);
      this.#at = stop;
      return;
    }
    const block = Buffer.allocUnsafe(room);
    const length = this.encoder.encode(fields, block, 0);
    for (let at = 0; at < length; at += MAX_FRAME) {
      const last = at + MAX_FRAME >= length ? Flag.endHeaders : 0;
      const part = block.subarray(at, Math.min(length, at + MAX_FRAME));
      if (at === 0) this.frame(Frame.headers, flags | last, id, part);
      else this.frame(Frame.continuation, last, id, part);
    }
  }

  readonly flush = (): void => {
    if (!this.#corked) return;
    this.#corked = false;
    this.#handOver();
    this.#socket.uncork();
    if (this.#socket.writableLength > FLOODED)
      this.#socket.destroy(new Error('the peer has stopped reading'));
    else this.#onRoom();
  };

  #reserve(bytes: number): void {
    if (!this.#corked) {
      this.#corked = true;
      this.#socket.cork();
      process.nextTick(this.flush);
    }
    if (this.#at + bytes <= this.#slab.length) return;
    this.#handOver();
    this.#slab = Buffer.allocUnsafeSlow(Math.max(bytes, SLAB_BYTES));
    this.#start = this.#at = 0;
  }

  #header(type: number, flags: number, id: number, length: number): void {
    this.#slab.writeInt32BE((length << 8) | type, this.#at);
    this.#slab[this.#at + 4] = flags;
    this.#at = this.#slab.writeInt32BE(id, this.#at + 5);
  }

  #handOver(): void {
    if (this.#at > this.#start) this.#socket.write(this.#slab.subarray(this.#start, this.#at));
    this.#start = this.#at;
  }
}
