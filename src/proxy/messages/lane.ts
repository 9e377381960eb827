import { systemClock } from '../../core/clock.ts';
import { NOTHING } from '../protocols/frame.ts';
import { copyOf, EMPTY } from '../protocols/framing.ts';
import type { Ending } from '../rules/actions.ts';
import { Alarm, Backlog } from '../transport/backlog.ts';
import type { Share } from '../transport/budget.ts';
import type { Tap, Wire } from '../transport/relay.ts';
import { Aside } from './aside.ts';
import { Batch } from './batch.ts';
import type { Envelope, Reader } from './envelope.ts';
import type { Network } from './network.ts';
import type { Member, Rounds } from './rounds.ts';
import { depart, endingAfter, type Outlet, type Parcel } from './translate.ts';

const RESET_GAP_MS = 5;
/** A chunk of this size is read at once, as more may follow in the same turn, and must be on the budget. */
const LARGE = 2 ** 12;

export interface LaneOptions {
  network: Network;
  rounds: Rounds;
  /** A gRPC call may be over in the turn of its last message, and so waits for no round. */
  isCall: boolean;
  read(outlet: Outlet): Reader;
  hasRules(): boolean;
  /** Runs the rules. A promise holds the message, and those behind it, until it resolves. */
  judge(envelope: Envelope): Promise<void> | undefined;
  /** The lanes that hold a message back for some steps, and so must be woken at each. */
  counting: Set<Lane>;
  /** Given if the recipient could not be reached. It tries again, once there is something to send. */
  redial?(): void;
  onClosed(): void;
}

interface Waiting extends Parcel {
  judging?: boolean;
  isEnd?: boolean;
}

/** One direction of a connection through a proxy that applies its rules at once. */
export class Lane implements Tap, Outlet, Member {
  /** The message whose rest is being held, or has just come, for a rule that has not finished with it. */
  awaited: Envelope | undefined;
  readonly share: Share;
  readonly #wire: Wire;
  readonly #options: LaneOptions;
  readonly #reader: Reader;
  readonly #line: Backlog<Waiting>;
  readonly #aside: Aside;
  readonly #batch: Batch;
  readonly #alarm = new Alarm(() => this.proceed());
  /** The part of a chunk for whose messages there was no room. */
  #unread = EMPTY;
  /** A chunk that waits for its round. */
  #fresh: Buffer | undefined;
  #isBusy = false;
  #sender: 'open' | 'ending' | 'ended' = 'open';
  #closed = false;

  constructor(wire: Wire, options: LaneOptions) {
    this.share = wire.share;
    this.#wire = wire;
    this.#options = options;
    this.#line = new Backlog(wire);
    this.#batch = new Batch(wire, options.redial);
    this.#aside = new Aside(wire.share);
    this.#reader = options.read(this);
  }

  /** The messages that are held. */
  get held(): Envelope[] {
    return [...this.#aside.messages, ...this.#line.items.flatMap(({ envelope }) => envelope ?? [])];
  }

  data(chunk: Buffer): void {
    const { rounds, isCall } = this.#options;
    if (this.#fresh) rounds.flush();
    this.#fresh = copyOf(chunk);
    if (isCall) {
      this.catchUp();
      this.proceed();
    } else {
      rounds.join(this);
      if (chunk.length >= LARGE) rounds.flush();
    }
  }

  catchUp(): void {
    const fresh = this.#fresh;
    if (!fresh) return;
    this.#fresh = undefined;
    if (this.#closed) return;
    if (this.#unread.length > 0) this.#keep(Buffer.concat([this.#unread, fresh]));
    else this.#read(fresh);
  }

  end(): void {
    if (this.#sender !== 'open') return;
    this.#options.rounds.flush();
    this.#sender = 'ending';
    this.proceed();
  }

  closed(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#alarm.clear();
    this.#line.clear();
    this.#aside.clear();
    this.#keep(EMPTY);
    this.#options.counting.delete(this);
    this.#options.onClosed();
  }

  /** Reads and sends all that it may now. */
  proceed(): void {
    if (this.#fresh) this.#options.rounds.flush();
    while (!this.#closed && !this.#isBusy) {
      this.#isBusy = true;
      if (this.#line.first || !this.#aside.isEmpty) this.#pump();
      this.#batch.flush();
      this.#isBusy = false;
      if (this.#unread.length > 0) {
        if (this.isFull()) return;
        this.#read(this.#unread);
      } else if (this.#sender === 'ending') {
        this.#sender = 'ended';
        this.#reader.codec.framer.end();
        this.#line.push({ frame: NOTHING, isEnd: true });
      } else return;
    }
  }

  #read(bytes: Buffer): void {
    this.#isBusy = true;
    const taken = this.#reader.codec.framer.read(bytes);
    this.#isBusy = false;
    if (taken < bytes.length || this.#unread.length > 0)
      this.#keep(this.#closed ? EMPTY : bytes.subarray(taken));
  }

  #keep(unread: Buffer): void {
    this.share.add('kept', unread.length - this.#unread.length);
    this.#unread = unread;
    this.#wire.hold(unread.length > 0);
  }

  /** Rules take messages in their order, and so draw the same numbers, however the bytes were cut. */
  isFull(): boolean {
    return this.share.waits || (this.awaited !== undefined && this.awaited.frame.state !== 'arriving');
  }

  wants(): 'some' | 'none' {
    return this.#options.hasRules() ? 'some' : 'none';
  }

  take(parcel: Waiting): void {
    if (this.#closed) return;
    const { envelope } = parcel;
    const judging = envelope && this.#options.judge(envelope);
    const waits = judging || envelope?.fate.isHeld;
    if (!waits && !this.#line.first && this.#canSend()) this.#emit(parcel);
    else this.#line.push(parcel, parcel.size ?? sizeOf(parcel));
    if (envelope && judging) void this.#await(parcel, envelope, judging);
    else if (envelope) this.#judged(envelope, this.#line.first !== undefined);
  }

  async #await(parcel: Waiting, envelope: Envelope, judging: Promise<void>): Promise<void> {
    parcel.judging = true;
    if (envelope.frame.state === 'arriving') this.awaited = envelope;
    await judging;
    parcel.judging = false;
    if (this.awaited === envelope) this.awaited = undefined;
    this.#judged(envelope, true);
    this.proceed();
  }

  #judged(envelope: Envelope, isHeld: boolean): void {
    if (isHeld) envelope.forget();
    if (envelope.frame.state === 'arriving') this.#reader.codec.framer.release();
  }

  #pump(): void {
    const now = systemClock.now();
    let next = Infinity;
    let first = this.#line.first;
    for (; first && !first.judging && !first.isEnd && this.#canSend(); first = this.#line.first) {
      const { envelope } = first;
      const isDropped = envelope?.fate.vanishes;
      if (envelope?.fate.overtaken && !isDropped) this.#aside.add(envelope);
      else if (envelope && !isDropped && envelope.fate.due > now) {
        next = envelope.fate.due;
        break;
      } else if (!this.#emit(first)) break;
      this.#line.shift();
    }
    const isEnding = first?.isEnd === true && this.#canSend();
    next = Math.min(next, this.#rejoin(now, isEnding));
    if (next < Infinity && !this.#closed) this.#alarm.set(next - now);
    if (!isEnding || !this.#aside.isEmpty) return;
    this.#batch.flush();
    this.#line.shift();
    if (this.#batch.redial) this.#cut('close');
    else this.#wire.end();
  }

  /** Sends those aside that are due, and gives the time of the next. No step is waited for that cannot come. */
  #rejoin(now: number, isEnding: boolean): number {
    const { network, counting } = this.#options;
    // Nothing may come between a message's start and a rest that is still in the line.
    const isFree = isEnding || !(this.#reader.codec.framer.midway() || this.#line.first?.after);
    let next = Infinity;
    counting.delete(this);
    for (const envelope of this.#aside.messages) {
      const isStuck = isEnding || (this.share.waits && !this.#line.first);
      if (envelope.fate.due > now) next = Math.min(next, envelope.fate.due);
      else if (envelope.fate.dueStep > network.step && !isStuck) counting.add(this);
      else if (isFree && this.#canSend() && this.#emit({ frame: NOTHING, envelope }))
        this.#aside.delete(envelope);
    }
    return next;
  }

  #canSend(): boolean {
    const { from, to } = this.#reader.route;
    return !this.#closed && !this.#wire.congested && this.#options.network.delivers(from, to);
  }

  /** False if copies are left, which wait until the recipient has caught up. */
  #emit(parcel: Parcel): boolean {
    const { envelope } = parcel;
    this.#batch.add(depart(parcel));
    if (envelope) envelope.gone = true;
    if (envelope && envelope.fate.copies > 0 && !this.#emitCopies(envelope)) return false;
    const ending = endingAfter(parcel);
    if (ending) this.#cut(ending);
    return true;
  }

  /** Each turn in the line begins with a copy, so one that has to wait is already counted. */
  #emitCopies(envelope: Envelope): boolean {
    while (envelope.fate.copies > 0 && !envelope.fate.isLost) {
      envelope.mark({ copies: envelope.fate.copies - 1 });
      if (this.#wire.congested) return false;
      this.#batch.add(envelope.leave());
    }
    return true;
  }

  #cut(ending: Ending): void {
    const wire = this.#wire;
    const followsBytes = this.#batch.size > 0;
    this.#batch.flush();
    this.closed();
    this.#options.rounds.flush();
    if (ending === 'close') wire.close(true);
    // A peer that found bytes and a reset at once might lose the bytes, or take the reset for a close.
    else if (followsBytes) setTimeout(() => setImmediate(() => wire.reset()), RESET_GAP_MS);
    else wire.reset();
  }
}

/** A changed message also keeps its frame. */
function sizeOf({ frame, envelope }: Parcel): number {
  return frame.size + (envelope?.fate.output?.size ?? 0);
}
