import type { Wire } from './relay.ts';

/** What one direction may hold before its sender has to wait. */
const MOST_BYTES = 4 * 2 ** 20;
/** About what an item costs beside its bytes. */
const OVERHEAD = 256;

/** What one direction holds back. It slows the sender when it is full, and so never grows without end. */
export class Backlog<Item> {
  readonly #wire: Wire;
  #items: (Item | undefined)[] = [];
  #sizes: number[] = [];
  #head = 0;
  #bytes = 0;
  #full = false;

  constructor(wire: Wire) {
    this.#wire = wire;
  }

  get first(): Item | undefined {
    return this.#items[this.#head];
  }

  get last(): Item | undefined {
    return this.#items.at(-1);
  }

  get items(): Item[] {
    return this.#items.slice(this.#head) as Item[];
  }

  push(item: Item, size: number): void {
    this.#items.push(item);
    this.#sizes.push(size);
    this.account(size, 1);
  }

  shift(): void {
    if (this.#head === this.#items.length) return;
    this.account(this.#sizes[this.#head] as number, -1);
    this.#items[this.#head++] = undefined;
    // `Array.shift` moves every item of a long list.
    if (this.#head * 2 < this.#items.length) return;
    this.#items = this.#items.slice(this.#head);
    this.#sizes = this.#sizes.slice(this.#head);
    this.#head = 0;
  }

  clear(): void {
    while (this.first) this.shift();
  }

  /** Also for bytes that are held outside the line. */
  account(size: number, sign: 1 | -1): void {
    this.#bytes += sign * (size + OVERHEAD);
    const full = this.#bytes > MOST_BYTES;
    if (full !== this.#full) this.#wire.hold(full);
    this.#full = full;
  }
}

/** One timer, which is moved to the time that is wanted. */
export class Alarm {
  readonly #ring: () => void;
  #timer: NodeJS.Timeout | undefined;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  /** It may ring early, so the one who is woken looks at the clock. */
  set(seconds: number): void {
    this.clear();
    this.#timer = setTimeout(this.#ring, Math.min(Math.ceil(seconds * 1000), 2 ** 30));
  }

  clear(): void {
    clearTimeout(this.#timer);
  }
}
