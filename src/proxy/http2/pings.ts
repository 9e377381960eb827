import { Flag, Frame } from './frames.ts';
import type { FrameWriter } from './writer.ts';

/** A client that keeps a connection alive has one ping unanswered at a time. */
const MAX_WAITING = 16;

/** The pings of one connection. */
export class Pings {
  /** Whether data has been sent to the peer since its last ping. */
  sentData = false;
  readonly #writer: FrameWriter;
  #waiting: (() => void)[] = [];
  #closed = false;

  constructor(writer: FrameWriter) {
    this.#writer = writer;
  }

  /**
   * A client's keepalive must notice an upstream that is frozen or cut off, so the answer waits for that of
   * `upstream`. But a ping that follows data may only be measuring bandwidth, and a server hangs up on
   * pings that it gave no cause for, so such a ping is answered here.
   */
  onPing(payload: Buffer, upstream: Pings | undefined): void {
    const answer = (): void => {
      if (!this.#closed) this.#writer.frame(Frame.ping, Flag.ack, 0, payload);
    };
    if (upstream && !this.sentData && upstream.#waiting.length < MAX_WAITING) {
      if (upstream.#waiting.push(answer) === 1) upstream.#writer.frame(Frame.ping, 0, 0, payload);
    } else answer();
    this.sentData = false;
  }

  onAnswer(): void {
    for (const answer of this.#waiting.splice(0)) answer();
  }

  close(): void {
    this.#closed = true;
    this.onAnswer();
  }
}
