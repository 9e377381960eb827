import { messageOf } from '../../core/errors.ts';
import { Frame, HEAD_SIZE, NOTHING } from '../protocols/frame.ts';
import type {
  Codec,
  Connection,
  Direction,
  Found,
  FrameSink,
  Protocol,
  Unseen,
} from '../protocols/translator.ts';
import type { Ending, NodeName } from '../rules/actions.ts';
import type { Share } from '../transport/budget.ts';
import { Envelope, type Reader, type Route } from './envelope.ts';

/** Bytes on their way: a message, or something between messages that only keeps its place. */
export interface Parcel {
  frame: Frame;
  envelope?: Envelope;
  /** The message that these bytes are the rest of. */
  after?: Envelope;
  /** The message that they are lost with, if it is dropped. */
  trails?: Envelope;
  /** What it holds in memory, if that is not its bytes. */
  size?: number;
  /** Ends the connection after them. */
  ending?: Ending;
  sent?(): void;
}

export interface Translation {
  protocol: Protocol;
  limit: number;
  peers: readonly string[];
  problem(what: string): void;
}

/** Where one direction's parcels go. */
export interface Outlet extends Pick<FrameSink, 'share' | 'isFull' | 'wants'> {
  take(parcel: Parcel): void;
  /** Is called after parcels that no read brought. */
  proceed(): void;
}

/** Gives the bytes to send for a parcel whose turn has come. */
export function depart({ frame, envelope, after, trails, sent }: Parcel): Frame {
  if (envelope) return envelope.leave();
  if (trails?.fate.dropped || (after && !after.fate.keepsRest)) return NOTHING;
  sent?.();
  return frame;
}

/** How the connection ends after a parcel that has departed. */
export function endingAfter({ envelope, ending }: Parcel): Ending | undefined {
  return envelope?.fate.ending ?? ending;
}

/** Opens a translator on a connection between two nodes. */
export function translate(
  { protocol, limit, peers, problem }: Translation,
  ends: { opener: NodeName; listener: NodeName; call?: Connection['call'] },
): (direction: Direction, outlet: Outlet) => Reader {
  const routes: Record<Direction, Route> = {
    upstream: { from: ends.opener, to: ends.listener, direction: 'upstream' },
    downstream: { from: ends.listener, to: ends.opener, direction: 'downstream' },
  };
  const identify = (node: number): void => {
    if (ends.opener !== 'unknown' || !peers[node]) return;
    routes.upstream.from = node;
    routes.downstream.to = node;
  };
  const open = protocol({ limit, peers, identify, call: ends.call });

  return (direction, outlet) => new Decoder({ route: routes[direction], open, identify, problem }, outlet);
}

interface DecoderOptions extends Pick<Connection, 'identify'>, Pick<Translation, 'problem'> {
  route: Route;
  open: ReturnType<Protocol>;
}

/** Turns the frames of one direction into parcels. */
class Decoder implements FrameSink, Reader {
  readonly route: Route;
  readonly share: Share;
  readonly codec: Codec;
  readonly #outlet: Outlet;
  readonly #options: DecoderOptions;
  /** The last message that a frame may trail. It does not stay set for a large one, which would stay in memory. */
  #last: Envelope | undefined;
  /** The message whose rest is coming. */
  #current: Envelope | undefined;

  constructor(options: DecoderOptions, outlet: Outlet) {
    this.route = options.route;
    this.share = outlet.share;
    this.#outlet = outlet;
    this.#options = options;
    this.codec = options.open(this.route.direction, this);
    this.share.giveUp = () => {
      this.codec.framer.release('a message stayed unfinished while the proxy was full');
      outlet.proceed();
    };
  }

  isFull(): boolean {
    return this.#outlet.isFull();
  }

  wants(): ReturnType<FrameSink['wants']> {
    return this.#outlet.wants();
  }

  message(frame: Frame): void {
    const parcel = this.#decode(frame);
    this.#current = frame.state === 'whole' ? undefined : parcel.envelope;
    this.#outlet.take(parcel);
  }

  begin(start: Buffer): void {
    this.message(new Frame(start, 'arriving'));
    if (!this.#current) this.codec.framer.release();
  }

  complete(frame: Buffer): void {
    this.#current?.settle(frame);
    this.#current = undefined;
    this.#outlet.take({ frame: NOTHING, size: frame.length });
  }

  streamed(why?: string): void {
    if (why && this.#current?.arrival) this.problem(`${why}, so rules see only its start`);
    this.#current?.settle();
  }

  rest(bytes: Buffer): void {
    this.codec.rest?.(bytes);
    this.#outlet.take({ frame: new Frame(bytes), after: this.#current });
  }

  pass(bytes: Buffer): void {
    this.#outlet.take({ frame: new Frame(bytes) });
  }

  inject(bytes: Buffer, ending?: Ending, sent?: () => void): void {
    this.#outlet.take({ frame: new Frame(bytes), ending, sent });
    this.#outlet.proceed();
  }

  problem(what: string): void {
    this.#options.problem(`from ${this.route.from} to ${this.route.to}: ${what}`);
  }

  #decode(frame: Frame): Parcel {
    let found: Found | Unseen | undefined;
    try {
      found = this.codec.decode(frame);
    } catch (error) {
      this.problem(
        `a message of ${frame.size} bytes cannot be decoded, and passes unread: ${messageOf(error)}`,
      );
    }
    if (!found) return { frame };
    if ('fate' in found)
      return {
        frame: found.fate === 'vanishes' ? NOTHING : frame,
        trails: found.fate === 'trails' ? this.#last : undefined,
        sent: found.sent,
      };
    if (found.from !== undefined && this.route.direction === 'upstream') this.#options.identify(found.from);
    const envelope = new Envelope(this, found, frame);
    if (this.codec.ordered)
      this.#last = frame.state === 'whole' && frame.size <= HEAD_SIZE ? envelope : undefined;
    return { frame, envelope };
  }
}
