import type { Direction } from '../protocols/translator.ts';
import { collectGarbage } from './garbage.ts';

const MAX_HELD = 256 * 2 ** 20;
/** What one direction may have queued before its sender waits, however much room the proxy has. */
const MOST_QUEUED = 4 * 2 ** 20;
/** What a direction may hold in a full proxy. Without it, one stalled reader would stop every connection. */
const ALLOWANCE = 2 ** 14;
/** Garbage is collected each time that so much has left a proxy that holds as much. */
const COLLECTED = 48 * 2 ** 20;
const TICK_MS = 100;
/** So many ticks of silence, in a full proxy, and an unfinished message is given up on. */
const PATIENCE = 50;

/** The right to finish a message while others wait. Each direction has one, as a reply may hold up a request. */
interface Turn {
  share?: Share;
  /** Whether it has read since the last tick. */
  heard: boolean;
  finished: boolean;
  silentTicks: number;
}

/**
 * The one bound on the bytes that a proxy holds. Senders that waited for each other's unfinished messages would
 * wait for ever, so those may take only half of it, and from there on are finished one at a time.
 */
export class Budget {
  readonly limit: number;
  total = 0;
  unfinished = 0;
  readonly #waiting = new Set<Share>();
  readonly #turns: Record<Direction, Turn> = {
    upstream: { heard: false, finished: false, silentTicks: 0 },
    downstream: { heard: false, finished: false, silentTicks: 0 },
  };
  #released = 0;
  #reviewing = false;
  #ticker: NodeJS.Timeout | undefined;

  constructor(limit = MAX_HELD) {
    this.limit = limit;
  }

  /** From here on reads are small, and what can be done without is not kept. */
  get isTight(): boolean {
    return this.total > this.limit / 2;
  }

  /** `unfinished` is the part of `bytes` that changed an unfinished message. */
  charge(share: Share, bytes: number, unfinished: number): void {
    if (bytes < 0 && this.total > COLLECTED) this.#released -= bytes;
    this.total += bytes;
    this.unfinished += unfinished;
    const turn = this.#turnOf(share);
    if (turn.share === share && unfinished > 0) turn.heard = true;
    if (turn.share === share && unfinished < 0) turn.finished = true;
    this.#judge(share);
    if (
      bytes < 0 &&
      (this.#waiting.size > 0 || turn.share || this.#released > COLLECTED) &&
      !this.#reviewing
    ) {
      this.#reviewing = true;
      setImmediate(this.#review);
    }
  }

  #turnOf({ direction }: Share): Turn {
    return direction === 'upstream' ? this.#turns.upstream : this.#turns.downstream;
  }

  #judge(share: Share): void {
    const waits = share.queued + share.unfinished > ALLOWANCE && !this.#hasRoomFor(share);
    if (waits) {
      this.#waiting.add(share);
      this.#ticker ??= setInterval(this.#tick, TICK_MS).unref();
    } else if (this.#waiting.size > 0) this.#waiting.delete(share);
    share.wait(waits || share.queued > MOST_QUEUED);
  }

  #hasRoomFor(share: Share): boolean {
    const isFull = this.total > this.limit;
    if (share.unfinished === 0) return !isFull;
    if (!isFull && this.unfinished <= this.limit / 2) return true;
    if (isFull && share.queued > ALLOWANCE) return false;
    const turn = this.#turnOf(share);
    if (!turn.share) Object.assign(turn, { share, heard: true, finished: false });
    return turn.share === share;
  }

  /** In a full proxy a turn lasts until its message has left, so that each direction goes past the bound by one. */
  readonly #review = (): void => {
    this.#reviewing = false;
    if (this.#released > COLLECTED && collectGarbage()) this.#released = 0;
    for (const turn of Object.values(this.#turns)) {
      if (!turn.share || !turn.finished || (this.total > this.limit && turn.share.queued > ALLOWANCE))
        continue;
      if (turn.heard) turn.silentTicks = 0;
      this.#passOn(turn);
    }
    for (const share of [...this.#waiting]) this.#judge(share);
  };

  /** A sender may not finish its message until one of those that wait has been read. */
  readonly #tick = (): void => {
    if (this.#waiting.size === 0) {
      clearInterval(this.#ticker);
      this.#ticker = undefined;
    }
    for (const turn of Object.values(this.#turns)) {
      const { share, heard } = turn;
      turn.heard = false;
      if (!share || heard || ![...this.#waiting].some(({ direction }) => direction === share.direction))
        continue;
      if (this.total > this.limit) {
        if (share.queued > ALLOWANCE || ++turn.silentTicks < PATIENCE) continue;
        share.giveUp?.();
      } else this.#passOn(turn);
    }
  };

  #passOn(turn: Turn): void {
    const last = turn.share as Share;
    turn.share = undefined;
    this.#waiting.delete(last);
    for (const share of [...this.#waiting, last]) this.#judge(share);
  }
}

/** Of every proxy in this process that was given no `maxHeld`. */
export const sharedBudget = new Budget();

/** What one direction of one connection holds, in bytes. */
export class Share {
  readonly budget: Budget;
  readonly direction: Direction;
  /** Will leave without more being read. */
  queued = 0;
  /** Of a message whose end has yet to come. */
  unfinished = 0;
  /** Counts towards the bound, but is no reason for this sender to wait. */
  kept = 0;
  /** Whether the sender has to wait. */
  waits = false;
  /** Passes the unfinished message on as it is. */
  giveUp: (() => void) | undefined;
  #onChange: (() => void) | undefined;

  constructor(budget: Budget, direction: Direction, onChange: () => void) {
    this.budget = budget;
    this.direction = direction;
    this.#onChange = onChange;
  }

  /** Takes away, if `bytes` is negative. */
  add(kind: 'queued' | 'unfinished' | 'kept', bytes: number): void {
    if (!this.#onChange || bytes === 0) return;
    if (kind === 'kept') this.kept += bytes;
    else if (kind === 'queued') this.queued += bytes;
    else this.unfinished += bytes;
    this.budget.charge(this, bytes, kind === 'unfinished' ? bytes : 0);
  }

  wait(waits: boolean): void {
    if (waits === this.waits) return;
    this.waits = waits;
    this.#onChange?.();
  }

  /** Gives back all that it holds, and counts nothing further. */
  close(): void {
    for (const kind of ['queued', 'unfinished', 'kept'] as const) this.add(kind, -this[kind]);
    this.#onChange = undefined;
  }
}
