import { createServer, Socket } from 'node:net';
import { type Address, showAddress } from '../../input/addresses.ts';
import type { Direction } from '../protocols/translator.ts';
import { type Budget, type Share, sharedBudget } from './budget.ts';
import { type Listening, ProxyListener } from './listener.ts';
import { adopt, Inlet, reset, SocketWire } from './socket-wire.ts';

/** The way out of the proxy for one direction of a connection. */
export interface Wire {
  readonly direction: Direction;
  readonly share: Share;
  /** Whether the recipient is behind, so that what is sent now has to wait in memory. */
  readonly congested: boolean;
  /** May keep `bytes`, unless they are of the chunk that the tap is being given. */
  send(bytes: Buffer): void;
  /** Passes on the sender's end: a half-close, or a reset if that is how it ended. */
  end(): void;
  /**
   * Closes the whole connection once what was sent has left. A sender that goes on sending is reset, unless it may
   * `linger`, and so read to the end of what it was sent.
   */
  close(linger?: boolean): void;
  reset(): void;
  /** Stops reading from the sender, which then has to wait. */
  hold(held: boolean): void;
}

/** The way in. */
export interface Tap {
  /** The chunk is valid only during the call. */
  data(chunk: Buffer): void;
  /** `broken` when the sender reset the connection. */
  end(broken: boolean): void;
  /** Nothing more can be sent. */
  closed(): void;
  /** The wire is no longer congested, or its share has room again. */
  proceed?(): void;
}

export interface RelayOptions {
  listen: Address;
  upstream: Address;
  /** Is called for each connection, or each gRPC call. */
  open(call?: { path: string }): (wire: Wire) => Tap;
  /**
   * May take a connection whose upstream could not be reached, which is otherwise reset. Its taps send nothing
   * upstream before they have called `redial`.
   */
  openUnreached?(redial: () => void): ((wire: Wire) => Tap) | undefined;
  /** Sends what the taps have put off, before the relay closes. */
  flush?(): void;
  /** Holds a new connection until it resolves, and resets it if that is to false. */
  admit?(): Promise<boolean>;
  problem(what: string): void;
  budget?: Budget;
  observer?: Observer;
}

/** For those who must know when nothing is moving. */
export interface Observer {
  stirred(): void;
  /** Takes work that must end before the relay is at rest. */
  pending(work: Promise<unknown>): void;
  received(socket: Socket, size: number): void;
  sent(socket: Socket): void;
}

/** Listens, and joins each connection to a new one upstream through a pair of taps. */
export async function startRelay(options: RelayOptions): Promise<Listening> {
  const { listen, upstream, observer, budget = sharedBudget } = options;
  const listener = new ProxyListener();
  const track = (socket: Socket): Socket => {
    if (observer) for (const event of ['end', 'finish', 'close']) socket.on(event, observer.stirred);
    return listener.track(socket);
  };

  const accept = async (accepted: Socket): Promise<void> => {
    track(accepted);
    if (options.admit && !(await options.admit())) return reset(accepted);
    if (accepted.destroyed) return;
    const [fromClient, fromServer] = [new Inlet(budget), new Inlet(budget)];
    const { onread } = fromServer;
    const unconnected = (): Socket =>
      track(new Socket({ allowHalfOpen: true, onread } as object).setNoDelay());
    let server = unconnected().connect(upstream);
    const join = (tapFor: (wire: Wire) => Tap): void => {
      const client = track(adopt(accepted, fromClient.onread));
      const up = new SocketWire('upstream', client, server, budget, observer);
      const down = new SocketWire('downstream', server, client, budget, observer);
      up.serve(fromClient, tapFor(up));
      down.serve(fromServer, tapFor(down));
    };
    await new Promise<void>((resolve) => {
      const refused = (error: Error): void => {
        options.problem(`cannot reach ${showAddress(upstream)}: ${error.message || 'refused'}`);
        const tapFor = !accepted.destroyed && options.openUnreached?.(() => server.connect(upstream));
        if (tapFor) {
          server = unconnected();
          join(tapFor);
        } else reset(accepted);
      };
      server.once('error', refused).once('close', () => resolve());
      server.once('connect', () => {
        server.off('error', refused);
        if (accepted.destroyed) reset(server);
        else join(options.open());
        resolve();
      });
    });
  };

  const server = createServer({ pauseOnConnect: true, allowHalfOpen: true, noDelay: true }, (accepted) => {
    const joining = accept(accepted);
    observer?.pending(joining);
  });
  const { port, close } = await listener.listen(server, listen, options.problem);
  return {
    port,
    close() {
      options.flush?.();
      return close();
    },
  };
}
