// The numbers of HTTP/2, from RFC 9113, and the cutting of bytes into frames.

export const PREFACE = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');
export const FRAME_HEADER = 9;
export const MAX_FRAME = 16_384;
export const MAX_HEADER_BYTES = 2 ** 20;
export const DEFAULT_WINDOW = 65_535;
export const MAX_WINDOW = 2 ** 31 - 1;

export const Frame = {
  data: 0,
  headers: 1,
  reset: 3,
  settings: 4,
  push: 5,
  ping: 6,
  goAway: 7,
  window: 8,
  continuation: 9,
} as const;
export const Flag = { endStream: 1, ack: 1, endHeaders: 4, padded: 8, priority: 32 } as const;
export const ErrorCode = {
  none: 0,
  protocol: 1,
  internal: 2,
  flowControl: 3,
  frameSize: 6,
  refused: 7,
  cancel: 8,
  compression: 9,
  calm: 11,
} as const;

/** The peer broke the protocol or a limit. The message completes "the peer sent ...". */
export class ProtocolError extends Error {
  readonly code: number;

  constructor(message: string, code: number = ErrorCode.protocol) {
    super(message);
    this.code = code;
  }
}

/** The payload is `input` from `start` to `end`, which spares most frames an allocation. */
export type OnFrame = (
  type: number,
  flags: number,
  id: number,
  input: Buffer,
  start: number,
  end: number,
) => void;

/** The least that each type of frame holds. */
const LEAST_BYTES = [0, 0, 5, 4, 0, 0, 8, 8, 4];

/** Returns the function that takes a connection's bytes. A header block arrives as one frame, unpadded. */
export function frameReader(fromClient: boolean, onFrame: OnFrame): (chunk: Buffer) => void {
  let rest: Buffer | undefined;
  let awaitsPreface = fromClient;
  let first = true;
  let block: { id: number; flags: number; parts: Buffer[]; bytes: number } | undefined;

  const take: OnFrame = (type, flags, id, input, start, end) => {
    if (end - start < (LEAST_BYTES[type] ?? 0)) throw new ProtocolError('a short frame', ErrorCode.frameSize);
    if (block ? type !== Frame.continuation || id !== block.id : type === Frame.continuation)
      throw new ProtocolError('a header block in the wrong order');
    if (type === Frame.headers) {
      const from = start + (flags & Flag.padded ? 1 : 0) + (flags & Flag.priority ? 5 : 0);
      const to = end - paddingOf(flags, input, start);
      if (from > to) throw new ProtocolError('more padding than payload');
      if (flags & Flag.endHeaders) onFrame(type, flags, id, input, from, to);
      else block = { id, flags, parts: [input.subarray(from, to)], bytes: to - from };
    } else if (block) {
      block.parts.push(input.subarray(start, end));
      block.bytes += FRAME_HEADER + end - start;
      if (block.bytes > MAX_HEADER_BYTES)
        throw new ProtocolError('headers larger than 1 MiB', ErrorCode.calm);
      if (!(flags & Flag.endHeaders)) return;
      const whole = Buffer.concat(block.parts);
      const { flags: firstFlags } = block;
      block = undefined;
      onFrame(Frame.headers, firstFlags, id, whole, 0, whole.length);
    } else onFrame(type, flags, id, input, start, end);
  };

  return (chunk) => {
    const input = rest ? Buffer.concat([rest, chunk]) : chunk;
    let at = 0;
    if (awaitsPreface) {
      const seen = input.subarray(0, PREFACE.length);
      if (!seen.equals(PREFACE.subarray(0, seen.length))) throw notHttp2(input);
      awaitsPreface = seen.length < PREFACE.length;
      rest = input;
      if (awaitsPreface) return;
      at = PREFACE.length;
    }
    while (at + FRAME_HEADER <= input.length) {
      const type = input[at + 3] as number;
      if (first && type !== Frame.settings) throw notHttp2(input);
      first = false;
      const length = input.readUInt32BE(at) >>> 8;
      if (length > MAX_FRAME) throw new ProtocolError('an oversized frame', ErrorCode.frameSize);
      const start = at + FRAME_HEADER;
      if (start + length > input.length) break;
      take(
        type,
        input[at + 4] as number,
        input.readInt32BE(at + 5) & MAX_WINDOW,
        input,
        start,
        start + length,
      );
      at = start + length;
    }
    rest = at < input.length ? input.subarray(at) : undefined;
  };
}

export function paddingOf(flags: number, input: Buffer, start: number): number {
  return flags & Flag.padded ? (input[start] ?? 0) : 0;
}

function notHttp2(input: Buffer): ProtocolError {
  const isTls = input[0] === 0x15 || input[0] === 0x16;
  return new ProtocolError(isTls ? 'TLS where plain HTTP/2 was expected' : 'something other than HTTP/2');
}
