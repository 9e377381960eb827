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
    for (; this.#prefix < 5 && at < chunk.length; at++)
      this.#left = this.#prefix++ === 0 ? 0 : this.#left * 256 + (chunk[at] as number);
    if (this.#prefix < 5) return undefined;
    const taken = Math.min(this.#left, chunk.length - at);
    this.#left -= taken;
    if (this.#left > 0) return undefined;
    this.#prefix = 0;
    return at + taken;
  }
}

/** For a chunk that may have to wait. As a small part of a read, it would keep all of that read in memory. */
export function detached(chunk: Buffer): Buffer {
  return chunk.length * 8 < chunk.buffer.byteLength ? joined([chunk]) : chunk;
}

/** `Buffer.concat` would take a piece of Node's shared pool, and keep the rest of that in memory. */
export function joined(chunks: readonly Buffer[]): Buffer {
  const whole = Buffer.allocUnsafeSlow(chunks.reduce((bytes, { length }) => bytes + length, 0));
  let at = 0;
  for (const chunk of chunks) at += chunk.copy(whole, at);
  return whole;
}
