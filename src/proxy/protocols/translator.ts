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

/** Takes every byte of one direction, in order. */
export interface FrameSink {
  message(frame: Buffer): void;
  /** Bytes that are no message, and that no rule sees. */
  pass(bytes: Buffer): void;
  /** More of the last message, which is lost if that was dropped. */
  rest(bytes: Buffer): void;
  problem(what: string): void;
}

/** Reads one direction of one connection. */
export interface Codec {
  /** May keep the chunk. */
  read(chunk: Buffer): void;
  end(): void;
  /** Whether part of a message has been passed on, so that nothing may be put in before the rest. */
  midway(): boolean;
  /** Is called as the frame is found. Undefined for one that is no message; throws for a malformed one. */
  decode(frame: Buffer): Decoded | undefined;
  encode(fields: unknown, frame: Buffer): Buffer;
  /** The part of a frame that can be damaged without breaking the framing. */
  payload(frame: Buffer): [start: number, end: number];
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
