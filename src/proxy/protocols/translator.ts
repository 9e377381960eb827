import type { Ending, MessageAction } from '../rules/actions.ts';
import type { Response } from '../rules/responses.ts';
import type { Share } from '../transport/budget.ts';
import type { Content, Frame } from './frame.ts';

/** Upstream is from the end that connected to the end that listens, and downstream is back. */
export type Direction = 'upstream' | 'downstream';

export interface Decoded {
  type: string;
  fields: unknown;
  /** The sender's node id, for connections that do not tell it. */
  from?: number;
}

/** What a translator knows of one connection. */
export interface Connection {
  /** The largest message, in bytes. */
  limit: number;
  /** Under `peers: shared`, each node's `host:port` in id order. */
  peers: readonly string[];
  /** Names the node that opened the connection. */
  identify(node: number): void;
  /** For gRPC, where each call counts as a connection. */
  call?: { path: string };
}

/** A message as a codec finds it. One that has `parse` may leave its fields for later. */
export interface Found extends Partial<Decoded> {
  type: string;
  /** The same object for a request and its reply, where a rule acts on only one of the two. */
  exchange?: Exchange;
}

export interface Exchange {
  /** The rules and conditions that took the request, each with the behaviours that only fit the reply. */
  taken?: Map<object, MessageAction[]>;
}

/** A frame that no rule sees. One that `trails` the last message is lost if that was dropped. */
export interface Unseen {
  fate: 'passes' | 'trails' | 'vanishes';
  sent?(): void;
}

/** Takes every byte of one direction, in order. */
export interface FrameSink {
  readonly share: Share;
  /** Whether to read no further for now. */
  isFull(): boolean;
  /** `whole` if it must have every message whole, `none` if no rule is in force. */
  wants(): 'whole' | 'some' | 'none';
  /** One that is `streamed` is only the start, and no rule may wait for more. */
  message(frame: Frame): void;
  /** The start of a message. The codec holds what follows until it is `complete`, or is told to `release` it. */
  begin(start: Buffer): void;
  complete(frame: Buffer): void;
  /** The message that began will come as `rest`. `why` is given unless the sink asked for that. */
  streamed(why?: string): void;
  /** More of the last message, which is lost if that was dropped. */
  rest(bytes: Buffer): void;
  /** Bytes that are no message, and that no rule sees. */
  pass(bytes: Buffer): void;
  /** Bytes of the proxy's own, which may come at any time between two messages. */
  inject(bytes: Buffer, ending?: Ending, sent?: () => void): void;
  problem(what: string): void;
}

/** Is called in a request's turn to leave, and gives what the service gets in its place. */
export type Answer = (ending: Ending | undefined) => Buffer;

/** Hands the bytes of one direction to its sink, as frames. */
export interface Framing {
  /** Gives the number of bytes that it took, which is all unless the sink became full. May keep the chunk. */
  read(chunk: Buffer): number;
  end(): void;
  /** Passes on the part of a message that it holds, and the rest as it comes. */
  release(why?: string): void;
  /** Whether part of a message has been passed on, so that nothing may be put in before the rest. */
  midway(): boolean;
}

/** Reads one direction of one connection. Make it with no spread, which would give each its own hidden class. */
export interface Codec {
  readonly framer: Framing;
  /** Set if no message may overtake another, as frames that rules do not see depend on their order. */
  ordered?: true;
  /** Is called as the frame is found. Undefined for one that is no message; throws for a malformed one. */
  decode(frame: Frame): Found | Unseen | undefined;
  /** Is shown each piece that follows the start of a message that streams. */
  rest?(bytes: Buffer): void;
  /** The fields, without side effects. With it, a message that waits need not keep them. */
  parse?(frame: Frame): unknown;
  /** Undefined if the change is for another kind of message. */
  encode(fields: unknown, frame: Frame): Buffer | undefined;
  /** Whether `encode` gives a whole message for these fields, also when its frame is only the start of one. */
  replaces?(fields: unknown): boolean;
  content(frame: Buffer): Content | undefined;
  /** Is told of each copy of a message that leaves, with its fields as they left. */
  sent?(fields: unknown): void;
  /** What must go before each further copy of a message. */
  beforeCopy?(fields: unknown): Buffer | undefined;
  /** Undefined for a message that is no request. */
  respond?(response: Response, fields: unknown): Answer | undefined;
}

export type Protocol = (connection: Connection) => (direction: Direction, sink: FrameSink) => Codec;

/** What a user's module exports by default: this, or a function that makes one for each direction. */
export interface Translator {
  /** The length of the message at the start of `bytes`, which may not all be there yet, or else undefined. */
  frame(bytes: Buffer): number | undefined;
  decode(frame: Buffer): Decoded | undefined;
  /** Needed only by rules that change a field. */
  encode?(message: Decoded, frame: Buffer): Uint8Array;
}
