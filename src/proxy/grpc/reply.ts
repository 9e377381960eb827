import { type Status, statusOf } from '../../input/grpc/status.ts';
import { type Field, field, STATIC_FIELDS } from '../http2/fields.ts';
import { ErrorCode } from '../http2/frames.ts';
import { DISCARD, NO_SOURCE, type Sink, type Source, type Stream } from '../http2/stream.ts';
import { framed, MessageEnds } from './framing.ts';

const HEADERS = [STATIC_FIELDS[7] as Field, field('content-type', 'application/grpc')];
/** Clients refuse trailers past 8 KiB, and encoding may triple a text. */
const MAX_DETAILS = 2000;

/** What a reply needs to know when the upstream is lost. */
export interface Outage {
  upstream: string;
  /** Closes the client's connection. */
  hangUp(reason: string): void;
}

/** The way back to the client, on which the proxy may also answer by itself. */
export class Reply implements Sink {
  readonly #client: Stream;
  readonly #outage: Outage;
  readonly #messages = new MessageEnds();
  #begun = false;
  #ended = false;

  constructor(client: Stream, outage: Outage) {
    this.#client = client;
    this.#outage = outage;
  }

  headers(fields: readonly Field[], end: boolean): void {
    if (this.#ended) return;
    this.#begun = true;
    this.#ended = end;
    this.#client.headers(fields, end);
  }

  data(chunk: Buffer, end: boolean, source: Source): void {
    for (let at = 0; at < chunk.length; ) at = this.#messages.next(chunk, at) ?? chunk.length;
    (this.#ended ? DISCARD : this.#client).data(chunk, end, source);
    this.#ended ||= end;
  }

  /**
   * A client whose own connection broke would see UNAVAILABLE, so that is what a lost upstream gives. Go's
   * clients take any status that follows half a message for INTERNAL, so then the connection does break.
   */
  reset(code: number, lost?: string): void {
    if (lost === undefined) {
      this.#client.reset(code);
      return;
    }
    const reason = `the upstream ${this.#outage.upstream} failed: ${lost}`;
    if (this.#messages.midMessage && !this.#ended) this.#outage.hangUp(reason);
    else this.answer(statusOf('UNAVAILABLE', `gremlins proxy: ${reason}`));
  }

  /** Ends the call. With no message and nothing sent yet, the answer is trailers-only. */
  answer({ code, details }: Status, message?: Buffer): void {
    if (message) {
      if (!this.#begun) this.headers(HEADERS, false);
      this.data(framed(message), false, NO_SOURCE);
    }
    const trailers = [field('grpc-status', String(code)), field('grpc-message', percentEncoded(details))];
    this.headers(this.#begun ? trailers : [...HEADERS, ...trailers], true);
    this.#client.sink = DISCARD;
    // Tells a client that is still sending to stop.
    if (!this.#client.receivedEnd) this.#client.reset(ErrorCode.none);
  }
}

function percentEncoded(text: string): string {
  return Buffer.from(text)
    .toString('latin1', 0, MAX_DETAILS)
    .replace(/[^ -$&-~]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`)
    .trim();
}
