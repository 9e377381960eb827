import { systemClock } from '../../core/clock.ts';
import { EMPTY } from '../protocols/framing.ts';
import { Alarm, Backlog } from '../transport/backlog.ts';
import type { Tap, Wire } from '../transport/relay.ts';
import type { Envelope, Parcel, Reader } from './envelope.ts';
import type { Network } from './network.ts';

export interface LaneOptions {
  network: Network;
  read(take: (parcel: Parcel) => void): Reader;
  /** Runs the rules. A promise holds the message, and those behind it, until it resolves. */
  judge(envelope: Envelope): Promise<void> | undefined;
  /** The lanes that hold a message back for some steps, and so must be woken at each. */
  counting: Set<Lane>;
  onClosed(): void;
}

interface Waiting extends Parcel {
  judging?: boolean;
  isEnd?: boolean;
}

/** One direction of a connection through a proxy that applies its rules at once. */
export class Lane implements Tap {
  readonly #wire: Wire;
  readonly #options: LaneOptions;
  readonly #reader: Reader;
  readonly #line: Backlog<Waiting>;
  /** Messages that have stepped out of the line to be overtaken. */
  readonly #aside = new Set<Envelope>();
  readonly #alarm = new Alarm(() => this.pump());
  #out: Buffer[] = [];
  #ended = false;
  #closed = false;

  constructor(wire: Wire, options: LaneOptions) {
    this.#wire = wire;
    this.#options = options;
    this.#line = new Backlog(wire);
    this.#reader = options.read((parcel) => this.#take(parcel));
  }

  /** The messages that are held. */
  get held(): Envelope[] {
    return [...this.#aside, ...this.#line.items.flatMap(({ envelope }) => envelope ?? [])];
  }

  data(chunk: Buffer): void {
    if (this.#closed) return;
    this.#reader.codec.read(Buffer.from(chunk));
    if (this.#line.first || this.#aside.size > 0) this.pump();
    else this.#flush();
  }

  end(): void {
    if (this.#closed || this.#ended) return;
    this.#ended = true;
    this.#reader.codec.end();
    this.#line.push({ bytes: EMPTY, isEnd: true }, 0);
    this.pump();
  }

  closed(): void {
    this.#closed = true;
    this.#alarm.clear();
    this.#line.clear();
    this.#aside.clear();
    this.#options.counting.delete(this);
    this.#options.onClosed();
  }

  /** Sends all that may leave now. */
  pump(): void {
    if (this.#closed) return;
    const now = systemClock.now();
    let next = Infinity;
    let ending = false;
    for (let first = this.#line.first; first && !first.judging && this.#isOpen(); first = this.#line.first) {
      const { envelope } = first;
      if (envelope && !envelope.dropped && !envelope.overtaken && envelope.due > now) {
        next = envelope.due;
        break;
      }
      ending = first.isEnd === true;
      if (ending) break;
      this.#line.shift();
      if (envelope?.overtaken && !envelope.dropped) this.#stepAside(envelope);
      else this.#emit(first);
    }
    next = Math.min(next, this.#rejoin(now, ending));
    this.#flush();
    if (next < Infinity) this.#alarm.set(next - now);
    if (!ending || this.#aside.size > 0) return;
    this.#line.shift();
    this.#wire.end();
  }

  #take(parcel: Waiting): void {
    const { envelope } = parcel;
    const judging = envelope && this.#options.judge(envelope);
    // Its body is on its way behind it, and the two cannot be parted.
    if (envelope?.overtaken && this.#reader.codec.midway()) envelope.overtaken = false;
    const waits = judging || envelope?.due || envelope?.overtaken;
    if (!waits && !this.#line.first && this.#isOpen()) this.#emit(parcel);
    else this.#line.push(parcel, parcel.bytes.length);
    if (!judging) return;
    parcel.judging = true;
    void judging.then(() => {
      parcel.judging = false;
      this.pump();
    });
  }

  #stepAside(envelope: Envelope): void {
    this.#aside.add(envelope);
    this.#line.account(envelope.frame.length, 1);
  }

  /** Sends those aside that are due, and gives the time of the next. At the end, no later step is waited for. */
  #rejoin(now: number, ending: boolean): number {
    const { network, counting } = this.#options;
    const free = this.#isOpen() && (ending || !this.#reader.codec.midway());
    let next = Infinity;
    counting.delete(this);
    for (const envelope of this.#aside) {
      if (envelope.due > now) next = Math.min(next, envelope.due);
      else if (envelope.dueStep > network.step && !ending) counting.add(this);
      else if (free) {
        this.#aside.delete(envelope);
        this.#line.account(envelope.frame.length, -1);
        this.#emit({ bytes: envelope.bytes, envelope });
      }
    }
    return next;
  }

  #isOpen(): boolean {
    const { from, to } = this.#reader.route;
    return this.#options.network.delivers(from, to);
  }

  #emit({ bytes, envelope, after }: Parcel): void {
    if (!envelope) {
      if (!after?.dropped) this.#out.push(bytes);
      return;
    }
    envelope.gone = true;
    if (!envelope.dropped) for (let sent = 0; sent <= envelope.copies; sent++) this.#out.push(envelope.bytes);
  }

  #flush(): void {
    const out = this.#out;
    if (out.length === 0) return;
    this.#out = [];
    this.#wire.send(out.length === 1 ? (out[0] as Buffer) : Buffer.concat(out));
  }
}
