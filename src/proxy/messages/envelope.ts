import { messageOf } from '../../core/errors.ts';
import { ARRIVING, Frame, NOTHING, STREAMED } from '../protocols/frame.ts';
import { LazyFields, plainFields } from '../protocols/lazy-fields.ts';
import type { Codec, Direction, Exchange, Found } from '../protocols/translator.ts';
import type { NodeName } from '../rules/actions.ts';
import { Fate, UNTOUCHED } from './fate.ts';

export interface Route {
  from: NodeName;
  to: NodeName;
  direction: Direction;
}

/** One direction of a connection. Its route may learn the sender later. */
export interface Reader {
  route: Route;
  codec: Codec;
  problem(what: string): void;
}

const UNPARSED = Symbol('unparsed');

/** A decoded message on its way. */
export class Envelope {
  readonly from: NodeName;
  readonly to: NodeName;
  readonly type: string;
  readonly frame: Frame;
  readonly exchange: Exchange | undefined;
  readonly reader: Reader;
  /** Is changed through `mark`. */
  fate = UNTOUCHED;
  /** It has left, and no behaviour can reach it. */
  gone = false;
  /** Which match it was of each condition that an `nth` speaks of. */
  ordinals: Map<object, number> | undefined;
  /** Lets it go on while a long fault that it set off is still in force. */
  onHold: (() => void) | undefined;
  /** Set once a rule waits for the rest of it. */
  arrival: Promise<void> | undefined;
  #arrived: (() => void) | undefined;
  #fields: unknown;
  #lowerType: string | undefined;

  constructor(reader: Reader, found: Found, frame: Frame, route: Omit<Route, 'direction'> = reader.route) {
    this.from = route.from;
    this.to = route.to;
    this.type = found.type;
    this.frame = frame;
    this.exchange = found.exchange;
    this.reader = reader;
    this.#fields = found.fields === undefined && reader.codec.parse ? UNPARSED : found.fields;
  }

  get direction(): Direction {
    return this.reader.route.direction;
  }

  get codec(): Codec {
    return this.reader.codec;
  }

  /** What will be sent. */
  get output(): Frame {
    return this.fate.output ?? this.frame;
  }

  get bytes(): Buffer {
    return this.output.bytes;
  }

  get lowerType(): string {
    this.#lowerType ??= this.type.toLowerCase();
    return this.#lowerType;
  }

  get fields(): unknown {
    return this.read(plainFields);
  }

  /** Undefined for what cannot be parsed or will not be waited for. Throws `ARRIVING` for what is still coming. */
  read(reader: (fields: unknown) => unknown): unknown {
    try {
      return reader(this.parsed());
    } catch (error) {
      if (error === ARRIVING) throw error;
      if (error !== STREAMED)
        this.reader.problem(`the fields of ${this.type} cannot be decoded: ${messageOf(error)}`);
      return undefined;
    }
  }

  /** The fields as the codec gives them. Throws what it throws. */
  parsed(): unknown {
    if (this.#fields === UNPARSED) this.#fields = this.codec.parse?.(this.frame);
    return this.#fields;
  }

  /** Lets go of what was parsed, which can take twenty times the message's bytes. The rules are done with it. */
  forget(): void {
    if (this.#fields instanceof LazyFields) this.#fields.original.forget();
    else if (this.codec.parse) this.#fields = UNPARSED;
  }

  mark(changes: Partial<Fate>): Readonly<Fate> {
    this.fate = Object.assign(this.fate === UNTOUCHED ? new Fate() : this.fate, changes);
    return this.fate;
  }

  /** Takes changed fields, and what the codec has made of them. */
  rewrite(fields: unknown, bytes: Buffer): void {
    this.#fields = fields;
    this.mark({ output: new Frame(bytes), isReplaced: this.codec.replaces?.(fields) ?? false });
  }

  /** Resolves when the rest has come, or will not be waited for. */
  awaitRest(): Promise<void> {
    this.arrival ??= new Promise((resolve) => {
      this.#arrived = resolve;
    });
    return this.arrival;
  }

  /** Takes the whole message, or else learns that the rest will pass as it comes. */
  settle(whole?: Buffer): void {
    const { frame, fate } = this;
    if (whole && fate.output && !fate.isReplaced)
      this.mark({ output: new Frame(Buffer.concat([this.bytes, whole.subarray(frame.size)])) });
    if (whole) frame.bytes = whole;
    frame.state = whole ? 'whole' : 'streamed';
    this.#arrived?.();
  }

  copy(): Envelope {
    const { type, exchange } = this;
    const copy = new Envelope(this.reader, { type, fields: this.#fields, exchange }, this.frame, this);
    copy.mark({ output: this.fate.output });
    copy.ordinals = this.ordinals;
    return copy;
  }

  /** Gives what goes to the recipient for one copy of it. */
  leave(): Frame {
    if (this.fate.isLost) return this.#standIn();
    const before = this.gone && this.codec.beforeCopy?.(this.#fields);
    this.gone = true;
    this.codec.sent?.(this.#fields);
    return before ? new Frame(Buffer.concat([before, this.bytes])) : this.output;
  }

  #standIn(): Frame {
    const { answer, ending } = this.fate;
    if (!answer) return NOTHING;
    // The ending comes with the answer.
    this.mark({ answer: undefined, ending: undefined });
    return new Frame(answer(ending));
  }
}
