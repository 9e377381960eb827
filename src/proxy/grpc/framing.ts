// Each message of a call has a prefix of five bytes: whether it is compressed, and its length.
import { unzipSync } from 'node:zlib';

export const PREFIX = 5;

export function framed(message: Uint8Array): Buffer {
  const frame = Buffer.concat([Buffer.alloc(PREFIX), message]);
  frame.writeUInt32BE(message.length, 1);
  return frame;
}

/** The length of the frame that begins so, or undefined if its prefix is not all there. */
export function frameLength(start: Buffer): number | undefined {
  return start.length < PREFIX ? undefined : PREFIX + start.readUInt32BE(1);
}

/** Throws if it is compressed, and is not gzip or deflate of up to `limit` bytes. */
export function messageIn(frame: Buffer, limit: number): Buffer {
  return frame[0] ? unzipSync(frame.subarray(PREFIX), { maxOutputLength: limit }) : frame.subarray(PREFIX);
}

/** Follows the length prefixes of one direction of a call. */
export class MessageEnds {
  #prefix = 0;
  #left = 0;

  get midMessage(): boolean {
    return this.#prefix > 0;
  }

  /** Reads on from `start` to the end of a message, and gives that offset. Undefined if the chunk ends first. */
  next(chunk: Buffer, start: number): number | undefined {
    let at = start;
    for (; this.#prefix < PREFIX && at < chunk.length; at++)
      this.#left = this.#prefix++ === 0 ? 0 : this.#left * 256 + (chunk[at] as number);
    if (this.#prefix < PREFIX) return undefined;
    const taken = Math.min(this.#left, chunk.length - at);
    this.#left -= taken;
    if (this.#left > 0) return undefined;
    this.#prefix = 0;
    return at + taken;
  }
}
