import { messageOf } from '../../core/errors.ts';
import { show } from '../../core/validate.ts';
import type { Codec, Connection, Direction, Protocol } from '../protocols/translator.ts';
import type { MessageAction, NodeName } from '../rules/actions.ts';
import { added, fieldReader, withField } from '../rules/fields.ts';

/** Bytes on their way: a message, or something between messages that only keeps its place. */
export interface Parcel {
  bytes: Buffer;
  envelope?: Envelope;
  /** The message that these bytes are the rest of. */
  after?: Envelope;
}

/** A decoded message, and what faults have made of it. */
export class Envelope {
  readonly from: NodeName;
  readonly to: NodeName;
  readonly direction: Direction;
  readonly type: string;
  readonly frame: Buffer;
  readonly codec: Codec;
  fields: unknown;
  /** What will be sent. It is the frame itself until a fault changes it. */
  bytes: Buffer;
  dropped = false;
  /** It has left, and no behaviour can reach it. */
  gone = false;
  copies = 0;
  /** When it may leave: a time, and a step. */
  due = 0;
  dueStep = 0;
  /** Whether later messages on its connection may pass it. */
  overtaken = false;
  /** Which match it was of each condition that an `nth` speaks of. */
  ordinals: Map<object, number> | undefined;
  /** Lets it go on while a long fault that it set off is still in force. */
  onHold: (() => void) | undefined;
  #lowerType: string | undefined;

  constructor(route: Route, type: string, fields: unknown, frame: Buffer, codec: Codec) {
    this.from = route.from;
    this.to = route.to;
    this.direction = route.direction;
    this.type = type;
    this.fields = fields;
    this.frame = frame;
    this.bytes = frame;
    this.codec = codec;
  }

  get lowerType(): string {
    this.#lowerType ??= this.type.toLowerCase();
    return this.#lowerType;
  }

  copy(): Envelope {
    const copy = new Envelope(this, this.type, this.fields, this.frame, this.codec);
    return Object.assign(copy, { bytes: this.bytes, ordinals: this.ordinals });
  }

  /** Throws, and changes nothing, if the behaviour does not fit this message. */
  alter(action: MessageAction, now: number, step: number): void {
    if (this.gone)
      throw new Error(`${action.kind} came after the message had left. Put it first, or use all()`);
    if (action.kind === 'drop') this.dropped = true;
    else if (action.kind === 'duplicate') this.copies += action.copies;
    else if (action.kind === 'corrupt') this.#corrupt(action.offset ?? 0);
    else if (action.kind === 'set') this.#change(Object.entries(action.values));
    else if (action.kind === 'increment') {
      this.#change(Object.entries(action.amounts).map(([name, amount]) => [name, this.#sum(name, amount)]));
    } else {
      if (action.seconds !== undefined) this.due = Math.max(this.due, now) + action.seconds;
      if (action.steps !== undefined) this.dueStep = Math.max(this.dueStep, step) + action.steps;
      this.overtaken ||= action.overtake;
    }
  }

  #sum(name: string, amount: number | bigint): unknown {
    const value = fieldReader(name)(this.fields);
    const sum = added(value, amount);
    if (sum === undefined)
      throw new Error(`cannot increment ${name} of ${this.type}, which is ${show(value)}`);
    return sum;
  }

  #change(changes: [string, unknown][]): void {
    const fields = changes.reduce((so, [name, value]) => withField(so, name, value), this.fields);
    this.bytes = this.codec.encode(fields, this.frame);
    this.fields = fields;
  }

  /** The lowest bit, as flipping that makes no line break out of text. */
  #corrupt(offset: number): void {
    const [start, end] = this.codec.payload(this.bytes);
    if (end <= start) throw new Error(`cannot corrupt ${this.type}, as it has no content`);
    const at = start + (offset % (end - start));
    this.bytes = Buffer.from(this.bytes);
    this.bytes[at] = (this.bytes[at] as number) ^ 1;
  }
}

export interface Route {
  from: NodeName;
  to: NodeName;
  direction: Direction;
}

export interface Translation {
  protocol: Protocol;
  limit: number;
  peers: readonly string[];
  problem(what: string): void;
}

/** One direction, from bytes to parcels. Its route may learn the sender later. */
export interface Reader {
  route: Route;
  codec: Codec;
}

/** Opens a translator on a connection between two nodes. */
export function translate(
  { protocol, limit, peers, problem }: Translation,
  ends: { opener: NodeName; listener: NodeName; call?: Connection['call'] },
): (direction: Direction, take: (parcel: Parcel) => void) => Reader {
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

  return (direction, take) => {
    const route = routes[direction];
    const report = (what: string): void => problem(`from ${route.from} to ${route.to}: ${what}`);
    let last: Envelope | undefined;
    const decode = (frame: Buffer): Envelope | undefined => {
      try {
        const decoded = codec.decode(frame);
        if (decoded?.from !== undefined && direction === 'upstream') identify(decoded.from);
        return decoded && new Envelope(route, decoded.type, decoded.fields, frame, codec);
      } catch (error) {
        report(
          `a message of ${frame.length} bytes cannot be decoded, and passes unread: ${messageOf(error)}`,
        );
        return undefined;
      }
    };
    const codec = open(direction, {
      message(bytes) {
        last = decode(bytes);
        take({ bytes, envelope: last });
      },
      pass: (bytes) => take({ bytes }),
      rest: (bytes) => take({ bytes, after: last }),
      problem: report,
    });
    return { route, codec };
  };
}
