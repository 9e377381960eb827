import { Duplex } from 'node:stream';
import { startGrpcProxy } from '../grpc/proxy.ts';
import type { CallTap } from '../grpc/tap.ts';
import type { Direction } from '../protocols/translator.ts';
import type { Listening } from './listener.ts';
import type { RelayOptions, Tap, Wire } from './relay.ts';

/** A relay for gRPC, where each call is a connection, and its two streams of messages are the directions. */
export async function startCallRelay({
  listen,
  upstream,
  open,
  problem,
  observer,
}: RelayOptions): Promise<Listening> {
  return startGrpcProxy({ listen, upstream, warn: problem, tap: callTap(open, observer?.stirred) });
}

export function callTap(open: RelayOptions['open'], stirred?: () => void): CallTap {
  return ({ path }) => {
    const tapFor = open({ path });
    return {
      request: through('upstream', tapFor, stirred),
      response: () => through('downstream', tapFor, stirred),
    };
  };
}

function through(direction: Direction, tapFor: (wire: Wire) => Tap, stirred?: () => void): Duplex {
  let held = false;
  let congested = false;
  let waiting: (() => void) | undefined;
  const proceed = (): void => {
    if (held || congested) return;
    const next = waiting;
    waiting = undefined;
    next?.();
  };
  const stream = new Duplex({
    read() {
      congested = false;
      proceed();
    },
    write(chunk: Buffer, _encoding, done) {
      stirred?.();
      tap.data(chunk);
      waiting = done;
      proceed();
    },
    final(done) {
      stirred?.();
      tap.end(false);
      done();
    },
    destroy(error, done) {
      tap.closed();
      done(error);
    },
  });
  const tap = tapFor({
    direction,
    send(bytes) {
      congested = !stream.push(Buffer.from(bytes));
    },
    end: () => stream.push(null),
    close: () => stream.destroy(),
    reset: () => stream.destroy(),
    hold(on) {
      held = on;
      // Not at once: the tap may be in the middle of sending.
      queueMicrotask(proceed);
    },
  });
  return stream;
}
