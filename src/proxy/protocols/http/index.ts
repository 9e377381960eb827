import type { HttpResponse } from '../../rules/responses.ts';
import { type Content, Frame, HEAD_SIZE } from '../frame.ts';
import { EMPTY, Framer } from '../framing.ts';
import type { LazyFields } from '../lazy-fields.ts';
import { Replies } from '../replies.ts';
import type { Codec, FrameSink, Protocol } from '../translator.ts';
import { codingsOf, plainBodyOf } from './body.ts';
import { type Head, headOf } from './head.ts';
import { HttpMessage } from './message.ts';
import { replacesBody, rewrite } from './rewrite.ts';
import { type Conversation, HttpScanner } from './scanner.ts';

/** Stand-ins for requests that are only counted. The method decides where the response ends. */
const [UNKNOWN, UNKNOWN_HEAD] = ['GET', 'HEAD'].map(
  (method) => new HttpMessage(headOf(`${method} * HTTP/1.1\r\n\r\n`), new Frame(EMPTY, 'streamed'), 0),
);

const flows = (head: Head): boolean => head.flows;
const originalOf = (fields: unknown): HttpMessage => (fields as LazyFields).original as HttpMessage;
const encode = (fields: unknown): Buffer | undefined => originalOf(fields).encode(fields as LazyFields);
const replaces = (fields: unknown): boolean =>
  replacesBody(originalOf(fields).head, (fields as LazyFields).changes);

/** HTTP/1. A request's type is its method. */
export const http: Protocol = ({ limit }) => {
  const replies = new Replies<HttpMessage>();
  const conversation: Conversation = { methodFor: () => replies.first?.head.method };
  const content = (frame: Buffer): Content => contentOf(frame, limit);

  const requests = (sink: FrameSink): Codec => {
    const copy = new RequestCopy();
    const scanner = new HttpScanner(conversation, { flows, ended: () => copy.finish() });
    return {
      framer: new Framer(scanner, sink, limit),
      encode,
      replaces,
      content,
      rest: (bytes) => copy.add(bytes),
      decode(frame) {
        const { head } = scanner;
        const fields = new HttpMessage(head, frame, limit);
        fields.copy = copy.begin(frame);
        return { type: head.method ?? 'response', fields, exchange: head };
      },
      sent(fields) {
        const request = originalOf(fields);
        const { head, frame, copy: streamed } = request;
        const kept = frame.state === 'whole' ? frame.shortened() : (streamed as Frame);
        const standIn =
          head.method === 'CONNECT' ? undefined : head.method === 'HEAD' ? UNKNOWN_HEAD : UNKNOWN;
        const size = kept.state === 'whole' ? kept.size : HEAD_SIZE;
        replies.expect(request.unparsed(kept), size, standIn);
      },
      respond: (response, fields) => (ending) => {
        const { bytes, closes } = originalOf(fields).answer(response as HttpResponse, ending === 'close');
        replies.answer(bytes, ending ?? (closes ? 'close' : undefined));
        return EMPTY;
      },
    };
  };

  const responses = (sink: FrameSink): Codec => {
    const scanner = new HttpScanner(conversation, { flows, ended: replies.ended });
    return {
      framer: new Framer(scanner, sink, limit),
      encode,
      replaces,
      content,
      decode(frame) {
        const { head } = scanner;
        const { first } = replies;
        replies.began();
        if (head.status === undefined || (head.status < 200 && head.status !== 101)) return undefined;
        replies.shift();
        const request = first === UNKNOWN || first === UNKNOWN_HEAD ? undefined : first;
        const fields = new HttpMessage(head, frame, limit, request, first?.head.method);
        return { type: 'response', fields, exchange: request?.head };
      },
    };
  };

  return (direction, sink) => {
    replies[direction] = sink;
    return direction === 'upstream' ? requests(sink) : responses(sink);
  };
};

function contentOf(frame: Buffer, limit: number): Content {
  const head = headOf(frame);
  const isRaw = !codingsOf(head.headers()['content-encoding']);
  return { bytes: plainBodyOf(head, frame, limit), replace: (body) => rewrite(head, frame, { body, isRaw }) };
}

/** Copies a short request as it streams past, as a rule on its response may ask for `request.body`. */
class RequestCopy {
  #copy: Frame | undefined;
  #pieces: Buffer[] = [];
  #size = 0;

  /** Gives a frame that becomes whole when the request has passed. */
  begin(start: Frame): Frame | undefined {
    if (start.state === 'whole') return undefined;
    const copy = new Frame(EMPTY, 'streamed');
    this.#copy = copy;
    this.#size = 0;
    this.add(start.bytes);
    return copy;
  }

  add(piece: Buffer): void {
    this.#size += piece.length;
    if (this.#size > HEAD_SIZE) this.#clear();
    else if (this.#copy) this.#pieces.push(piece);
  }

  finish(): void {
    if (!this.#copy) return;
    Object.assign(this.#copy, { bytes: Buffer.concat(this.#pieces), state: 'whole' });
    this.#clear();
  }

  #clear(): void {
    this.#copy = undefined;
    this.#pieces = [];
  }
}
