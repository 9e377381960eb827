import { bytesOf } from '../../rules/fields.ts';
import type { RespResponse } from '../../rules/responses.ts';
import { type Content, contentIn, type Frame, HEAD_SIZE } from '../frame.ts';
import { Framer, MORE, type Scanner } from '../framing.ts';
import type { LazyFields } from '../lazy-fields.ts';
import type { Codec, Found, FrameSink, Protocol } from '../translator.ts';
import { Command, Reply, wordsOf } from './message.ts';
import { respScanner, SHAPES, STAR } from './scanner.ts';
import { Session, SUBSTITUTE } from './session.ts';
import { snapshotScanner } from './snapshot.ts';
import { damageable, type Marked, parse, write } from './values.ts';

const headed = (size: number): boolean => size > HEAD_SIZE;
const encode = (fields: unknown): Buffer | undefined =>
  ((fields as LazyFields).original as Command | Reply).encode(fields as LazyFields);

/** The Redis protocol, versions 2 and 3, and the stream from a primary to its replica. */
export const resp: Protocol = ({ limit }) => {
  const session = new Session();
  return (direction, sink) => {
    session.replies[direction] = sink;
    return (direction === 'upstream' ? commands : replies)(session, sink, limit);
  };
};

function commands(session: Session, sink: FrameSink, limit: number): Codec {
  return {
    framer: new Framer({ scan: respScanner(true), headed }, sink, limit),
    decode: commandIn,
    encode,
    // A flipped bit could make or break a quote in an inline command.
    content: (frame) => contentOf(frame[0] === STAR ? frame : write(wordsOf(frame).map(bytesOf))),
    sent: (fields) => session.sent(fields as LazyFields),
    respond(response, fields) {
      const bytes = writeAnswer(response as RespResponse);
      return (ending) => session.answer((fields as LazyFields).original as Command, bytes, ending);
    },
  };
}

function replies(session: Session, sink: FrameSink, limit: number): Codec {
  const values = respScanner(false);
  let snapshot: Scanner['scan'] | undefined;
  let replicates = false;
  const beginStream = (withSnapshot: boolean): void => {
    replicates = true;
    if (withSnapshot) snapshot = snapshotScanner();
  };
  const scanner: Scanner = {
    headed,
    ended: session.replies.ended,
    get passing() {
      // SYNC has no reply before its file.
      if (session.sync === 'SYNC' && !replicates && !session.replies.first) beginStream(true);
      return snapshot !== undefined;
    },
    scan(chunk, start) {
      const end = (snapshot ?? values)(chunk, start);
      if (end !== MORE) snapshot = undefined;
      return end;
    },
  };
  return {
    framer: new Framer(scanner, sink, limit),
    decode(frame) {
      const mark = frame.bytes[0] as number;
      session.replies.began();
      if (!SHAPES[mark]) return undefined;
      if (replicates && mark === STAR) return commandIn(frame);
      const request = session.received(frame.bytes);
      if (request === SUBSTITUTE) return { fate: 'vanishes' };
      const start = session.sync && /^\+(FULLRESYNC|CONTINUE)/.exec(frame.bytes.toString('latin1', 0, 11));
      if (start) beginStream(start[1] === 'FULLRESYNC');
      const type = mark === 0x2d || mark === 0x21 ? 'error' : mark === 0x3e ? 'push' : 'reply';
      return { type, fields: new Reply(frame, request) };
    },
    encode,
    content: contentOf,
  };
}

function commandIn(frame: Frame): Found | undefined {
  const fields = Command.in(frame);
  return fields && { type: fields.name, fields };
}

function contentOf(frame: Buffer): Content | undefined {
  const range = damageable(parse(frame, true) as Marked);
  return range && contentIn(frame, ...range);
}

/** Clients take an error's code up to the first space. */
function writeAnswer(response: RespResponse): Buffer {
  if ('error' in response)
    return write(response.error.includes(' ') ? response.error : `${response.error} injected by gremlins`, {
      mark: '-',
    });
  const { value } = response;
  const isStatus = value === 'OK' || value === 'PONG' || value === 'QUEUED';
  return write(value, {
    mark: isStatus ? '+' : typeof value === 'number' || typeof value === 'bigint' ? ':' : '$',
  });
}
