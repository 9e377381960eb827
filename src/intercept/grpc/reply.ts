import { type Status, statusOf } from '../../grpc/status.ts';
import { type Field, field, STATIC_FIELDS } from './fields.ts';
import { ErrorCode } from './frames.ts';
import { DISCARD, NO_SOURCE, type Sink, type Source, type Stream } from './stream.ts';

const HEADERS = [STATIC_FIELDS[7] as Field, field('content-type', 'application/grpc')];
/** Clients refuse trailers past 8 KiB, and encoding may triple a text. */
const MAX_DETAILS = 2000;

/** The way back to the client, on which the proxy may also answer by itself. */
export class Reply implements Sink {
  readonly #client: Stream;
  readonly #upstream: string;
  #begun = false;
  #ended = false;

  constructor(client: Stream, upstream: string) {
    this.#client = client;
    this.#upstream = upstream;
  }

  headers(fields: readonly Field[], end: boolean): void {
    if (this.#ended) return;
    this.#begun = true;
    this.#ended = end;
    this.#client.headers(fields, end);
  }

  data(chunk: Buffer, end: boolean, source: Source): void {
    (this.#ended ? DISCARD : this.#client).data(chunk, end, source);
    this.#ended ||= end;
  }

  /** A client whose own connection broke would see UNAVAILABLE, so that is what a lost upstream gives. */
  reset(code: number, lost?: string): void {
    if (lost === undefined) this.#client.reset(code);
    else
      this.answer(statusOf('UNAVAILABLE', `gremlins proxy: the upstream ${this.#upstream} failed: ${lost}`));
  }

  /** Ends the call. With no message and nothing sent yet, the answer is trailers-only. */
  answer({ code, details }: Status, message?: Buffer): void {
    if (message) {
      const framed = Buffer.concat([Buffer.alloc(5), message]);
      framed.writeUInt32BE(message.length, 1);
      if (!this.#begun) this.headers(HEADERS, false);
      this.data(framed, false, NO_SOURCE);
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
