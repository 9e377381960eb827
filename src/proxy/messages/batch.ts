import type { Frame } from '../protocols/frame.ts';
import { EMPTY } from '../protocols/framing.ts';
import type { Wire } from '../transport/relay.ts';

const WRITE_SIZE = 2 ** 16;

/** Joins frames into few writes. Those that still lie side by side, as they were read, are not copied. */
export class Batch {
  size = 0;
  /** Set until the first write, if the recipient could not be reached. */
  redial: (() => void) | undefined;
  readonly #wire: Wire;
  /** Those before the current one. */
  #runs: Buffer[] | undefined;
  #source = EMPTY;
  #start = 0;
  #end = 0;

  constructor(wire: Wire, redial?: () => void) {
    this.#wire = wire;
    this.redial = redial;
  }

  add({ source, start, end }: Frame): void {
    if (end === start) return;
    if (end - start >= WRITE_SIZE) this.flush();
    if (source !== this.#source || start !== this.#end) {
      if (this.size > 0) this.#endRun();
      this.#source = source;
      this.#start = start;
    }
    this.#end = end;
    this.size += end - start;
    if (this.size >= WRITE_SIZE) this.flush();
  }

  flush(): void {
    if (this.size === 0) return;
    const bytes = this.#runs ? Buffer.concat(this.#endRun()) : this.#run();
    this.#runs = undefined;
    this.#source = EMPTY;
    this.size = 0;
    this.redial?.();
    this.redial = undefined;
    this.#wire.send(bytes);
  }

  #endRun(): Buffer[] {
    this.#runs ??= [];
    this.#runs.push(this.#run());
    return this.#runs;
  }

  #run(): Buffer {
    const source = this.#source;
    return this.#end - this.#start === source.length ? source : source.subarray(this.#start, this.#end);
  }
}
