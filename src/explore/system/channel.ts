import type { Envelope, Reader, Route } from '../../proxy/messages/envelope.ts';
import { depart, endingAfter, type Outlet, type Parcel } from '../../proxy/messages/translate.ts';
import { NOTHING } from '../../proxy/protocols/frame.ts';
import { Backlog } from '../../proxy/transport/backlog.ts';
import type { Tap, Wire } from '../../proxy/transport/relay.ts';

export interface ChannelOptions {
  /** Counts the connections. */
  serial: number;
  read(outlet: Outlet): Reader;
  isOpen(route: Route): boolean;
  arrived(envelope: Envelope, channel: Channel): void;
  /** Whether the other direction has passed its end on. */
  otherHasEnded(): boolean;
  finished(channel: Channel): void;
}

/** One direction of a connection between two nodes. Its messages wait for the scheduler, and all else flows. */
export class Channel implements Tap {
  readonly serial: number;
  hasEnded = false;
  readonly #wire: Wire;
  readonly #options: ChannelOptions;
  readonly #reader: Reader;
  readonly #line: Backlog<Parcel & { isEnd?: boolean }>;
  /** Copies, and messages that may be overtaken. */
  readonly #aside = new Set<Envelope>();
  #ending = false;
  #dead = false;

  constructor(wire: Wire, options: ChannelOptions) {
    this.serial = options.serial;
    this.#wire = wire;
    this.#options = options;
    this.#line = new Backlog(wire);
    this.#reader = options.read({
      share: wire.share,
      isFull: () => false,
      wants: () => 'whole',
      proceed: () => this.flow(),
      take: (parcel) => {
        this.#line.push(parcel, parcel.frame.size);
        if (parcel.envelope) options.arrived(parcel.envelope, this);
      },
    });
  }

  get route(): Route {
    return this.#reader.route;
  }

  /** The messages that no other message has to leave before. */
  get heads(): Envelope[] {
    const first = this.#line.first?.envelope;
    return first ? [first, ...this.#aside] : [...this.#aside];
  }

  data(chunk: Buffer): void {
    if (!this.#dead) {
      this.#reader.codec.framer.read(Buffer.from(chunk));
      this.flow();
    } else if (this.#options.otherHasEnded()) this.#wire.reset();
  }

  end(): void {
    if (this.#ending) return;
    this.#ending = true;
    if (!this.#dead) this.#reader.codec.framer.end();
    this.#line.push({ frame: NOTHING, isEnd: true }, 0);
    this.flow();
  }

  /** Also for a recipient that has crashed: all that was on its way there is lost. */
  closed(): void {
    this.#dead = true;
    this.#line.clear();
    this.#aside.clear();
    this.#options.finished(this);
    if (this.#ending && !this.hasEnded) this.#passEnd();
  }

  deliver(envelope: Envelope): void {
    this.#remove(envelope);
    this.#send({ frame: NOTHING, envelope });
    this.flow();
  }

  /** Carries out what a fault has marked on one of the heads. Gives the copies that it made. */
  rearrange(envelope: Envelope): Envelope[] {
    const copies = Array.from({ length: envelope.fate.copies }, () => envelope.copy());
    envelope.mark({ copies: 0 });
    for (const copy of copies) this.#aside.add(copy);
    if (envelope.fate.isLost || (envelope.fate.overtaken && !this.#reader.codec.framer.midway())) {
      this.#remove(envelope);
      if (!envelope.fate.isLost) this.#aside.add(envelope);
    }
    if (envelope.fate.isLost) this.#send({ frame: NOTHING, envelope });
    this.flow();
    return copies;
  }

  /** Sends what stands before the first message. */
  flow(): void {
    if (!this.#dead && !this.#options.isOpen(this.route)) return;
    for (let first = this.#line.first; first && !first.envelope; first = this.#line.first) {
      if (first.isEnd && this.#aside.size > 0) return;
      this.#line.shift();
      if (first.isEnd) this.#passEnd();
      else this.#send(first);
    }
  }

  #send(parcel: Parcel): void {
    const { bytes } = depart(parcel);
    if (bytes.length > 0) this.#wire.send(bytes);
    const ending = endingAfter(parcel);
    if (ending === 'reset') this.#wire.reset();
    else if (ending) this.#wire.close(true);
  }

  #passEnd(): void {
    this.hasEnded = true;
    this.#options.finished(this);
    this.#wire.end();
  }

  #remove(envelope: Envelope): void {
    if (this.#line.first?.envelope === envelope) this.#line.shift();
    else this.#aside.delete(envelope);
  }
}
