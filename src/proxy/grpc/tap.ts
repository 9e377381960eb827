import type { IncomingHttpHeaders } from 'node:http2';
import type { Duplex } from 'node:stream';
import { type Field, headersOf } from '../http2/fields.ts';
import { ErrorCode } from '../http2/frames.ts';
import { DISCARD, detached, NO_BYTES, NO_SOURCE, type Sink } from '../http2/stream.ts';
import type { Forward } from './alter.ts';

/** Streams that a call's bytes go through, length prefixes included. Destroying one cancels the call. */
export interface Tapped {
  request: Duplex;
  /** Not called for a trailers-only reply. The trailers follow once the stream has ended. */
  response(headers: IncomingHttpHeaders): Duplex;
}

/** Sees each call on its way to the upstream, and returns undefined to leave it alone. */
export type CallTap = (call: { path: string; headers: IncomingHttpHeaders }) => Tapped | undefined;

export function tapping(tap: CallTap, forward: Forward): Forward {
  return (fields, end, client) => {
    const headers = headersOf(fields);
    const tapped = tap({ path: headers[':path'] ?? '', headers });
    if (!tapped) return forward(fields, end, client);

    let response: Duplex | undefined;
    let replies: Sink | undefined;
    let answered = false;
    let over = false;
    const stop = (): void => {
      over = true;
      tapped.request.destroy();
      response?.destroy();
    };
    const cancel = (): void => {
      if (over) return;
      stop();
      client.reset(ErrorCode.cancel);
      upstream.reset(ErrorCode.cancel);
    };
    // A reply that is whole ends the call, also if requests are still held.
    const finish = (): void => {
      stop();
      upstream.reset(ErrorCode.cancel);
      client.reset(ErrorCode.none);
    };
    const upstream: Sink = forward(fields, false, {
      headers(reply, last) {
        answered = last;
        if (replies) return replies.headers(reply, last);
        client.headers(reply, last);
        if (last) return finish();
        response = tapped.response(headersOf(reply));
        replies = through(response, client, cancel, finish);
      },
      data(chunk, last, source) {
        answered = last;
        (replies ?? DISCARD).data(chunk, last, source);
      },
      reset(code, lost) {
        if (answered) return;
        stop();
        client.reset(code, lost);
      },
    });
    const requests = through(tapped.request, upstream, cancel);
    if (end) requests.data(NO_BYTES, true, NO_SOURCE);
    return {
      ...requests,
      reset(code) {
        stop();
        upstream.reset(code);
      },
      withdraw() {
        // Reading passes on what the tap has let through, also while it is paused.
        while (tapped.request.read() !== null);
        stop();
        upstream.withdraw?.();
      },
    };
  };
}

/** Backpressure from `stream` withholds credit, and a lack of credit from `next` pauses `stream`. */
function through(stream: Duplex, next: Sink, onBroken: () => void, onEnd?: () => void): Sink {
  let trailers: readonly Field[] | undefined;
  let unsent = 0;
  const source = {
    credit(bytes: number): void {
      unsent -= bytes;
      if (unsent === 0 && stream.isPaused()) stream.resume();
    },
  };
  stream.on('data', (chunk: Buffer) => {
    unsent += chunk.length;
    next.data(chunk, false, source);
    if (unsent > 0) stream.pause();
  });
  stream.on('end', () => {
    if (trailers) next.headers(trailers, true);
    else next.data(NO_BYTES, true, NO_SOURCE);
    onEnd?.();
  });
  stream.on('error', onBroken);
  stream.on('close', () => stream.readableEnded || onBroken());
  return {
    headers(fields, end) {
      if (!end) return;
      trailers = fields;
      stream.end();
    },
    data(given, end, from) {
      const chunk = detached(given);
      if (!stream.writable) return from.credit(chunk.length);
      if (chunk.length > 0) stream.write(chunk, () => from.credit(chunk.length));
      if (end) stream.end();
    },
    reset() {},
  };
}
