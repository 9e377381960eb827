const SLOTS = 256;
const LONGEST = 32;

/**
 * Reads words that come again and again, such as the names of commands, and keeps what `make` made of each. A new
 * text for each message would cost more than finding where the message ends.
 */
export class Words<Made> {
  readonly #make: (word: Buffer) => Made;
  readonly #known: ({ bytes: Uint8Array; made: Made } | undefined)[] = Array.from({ length: SLOTS });

  constructor(make: (word: Buffer) => Made) {
    this.#make = make;
  }

  at(source: Buffer, start: number, end: number): Made {
    const size = end - start;
    if (size > LONGEST) return this.#make(source.subarray(start, end));
    let hash = 0;
    for (let at = start; at < end; at++) hash = (hash * 31 + (source[at] as number)) & (SLOTS - 1);
    const known = this.#known[hash];
    let same = 0;
    if (known?.bytes.length === size) {
      while (same < size && known.bytes[same] === source[start + same]) same++;
      if (same === size) return known.made;
    }
    const made = this.#make(source.subarray(start, end));
    this.#known[hash] = { bytes: Uint8Array.from(source.subarray(start, end)), made };
    return made;
  }
}
