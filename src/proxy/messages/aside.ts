import { OVERHEAD } from '../transport/backlog.ts';
import type { Share } from '../transport/budget.ts';
import type { Envelope } from './envelope.ts';

/** The most of one message that makes its sender wait. Others must get past it, however large it is. */
const MOST_QUEUED = 2 ** 16;

/** The messages that have stepped out of a line to be overtaken, oldest first. */
export class Aside {
  readonly messages = new Set<Envelope>();
  readonly #share: Share;

  constructor(share: Share) {
    this.#share = share;
  }

  get isEmpty(): boolean {
    return this.messages.size === 0;
  }

  add(envelope: Envelope): void {
    // As a small part of a read, it would keep all of that read in memory.
    if (envelope.frame.size * 8 < envelope.frame.source.buffer.byteLength)
      envelope.frame.bytes = Buffer.from(envelope.frame.bytes);
    this.messages.add(envelope);
    this.#charge(envelope, 1);
  }

  delete(envelope: Envelope): void {
    if (this.messages.delete(envelope)) this.#charge(envelope, -1);
  }

  clear(): void {
    for (const envelope of this.messages) this.delete(envelope);
  }

  #charge({ frame }: Envelope, sign: 1 | -1): void {
    const queued = Math.min(frame.size, MOST_QUEUED);
    this.#share.add('kept', sign * (frame.size - queued));
    this.#share.add('queued', sign * (queued + OVERHEAD));
  }
}
