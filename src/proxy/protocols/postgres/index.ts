import type { PostgresResponse } from '../../rules/responses.ts';
import { contentIn, type Frame, HEAD_SIZE } from '../frame.ts';
import { Framer } from '../framing.ts';
import type { LazyFields } from '../lazy-fields.ts';
import type { Codec, Found, FrameSink, Protocol, Unseen } from '../translator.ts';
import { Result, Startup, Statement, sqlIn } from './message.ts';
import { Prepared } from './prepared.ts';
import { Session } from './session.ts';
import { CONTENT, endsResult, PostgresScanner, valueRanges } from './wire.ts';

/** What a startup packet has in place of a version. */
const CANCEL_REQUEST = 80_877_102;
const ENCRYPTION_REQUESTS = [80_877_103, 80_877_104];

const TRAILS: Unseen = { fate: 'trails' };
const VANISHES: Unseen = { fate: 'vanishes' };

const encode = (fields: unknown): Buffer | undefined =>
  ((fields as LazyFields).original as Statement | Startup | Result).encode(fields as LazyFields);

/** PostgreSQL's protocol, version 3. Rules see the startup, each statement as it is run, and its results. */
export const postgres: Protocol = ({ limit }) => {
  const session = new Session();
  return (direction, sink) => {
    session.replies[direction] = sink;
    return (direction === 'upstream' ? frontend : backend)(session, sink, limit);
  };
};

function frontend(session: Session, sink: FrameSink, limit: number): Codec {
  const prepared = new Prepared();
  const sync: Unseen = { fate: 'passes', sent: session.synced };
  const trailingSync: Unseen = { fate: 'trails', sent: session.synced };
  const scanner = new PostgresScanner(true);
  let hasExecuted = false;

  const startup = ({ bytes }: Frame): Found | Unseen | undefined => {
    const version = bytes.readUInt32BE(4);
    if (version === CANCEL_REQUEST) return undefined;
    // Rules could not see into an encrypted connection, so the proxy says that it has no TLS and no GSSAPI.
    if (ENCRYPTION_REQUESTS.includes(version))
      return { fate: 'vanishes', sent: () => session.replies.answer(Buffer.from('N')) };
    scanner.isStartup = false;
    return { type: 'startup', fields: new Startup(bytes) };
  };

  const query = (frame: Frame): Statement => {
    const isShort = frame.state === 'whole' && frame.size <= HEAD_SIZE;
    return new Statement(
      sqlIn(frame.shortened().bytes, CONTENT),
      true,
      undefined,
      isShort ? undefined : frame,
    );
  };

  return {
    framer: new Framer(scanner, sink, limit),
    ordered: true,
    decode(frame) {
      if (scanner.isStartup) return startup(frame);
      const letter = String.fromCharCode(frame.firstByte);
      // Without its Sync, a client whose statement was lost waits, where it would otherwise see a success.
      if (letter === 'S') {
        const unseen = hasExecuted ? trailingSync : sync;
        hasExecuted = false;
        return unseen;
      }
      hasExecuted = letter === 'E';
      if (letter === 'Q' || letter === 'E') {
        const fields = letter === 'Q' ? query(frame) : prepared.execute(frame);
        return { type: fields.sql.command, fields };
      }
      if (letter === 'P') prepared.parse(frame);
      else if (letter === 'B') prepared.bind(frame);
      else if (letter === 'C') prepared.close(frame);
      return letter === 'F' ? { fate: 'passes', sent: session.called } : undefined;
    },
    encode,
    content: (frame) => (frame[0] === 0x51 ? contentIn(frame, CONTENT, frame.length - 1) : undefined),
    sent: (fields) => session.sent((fields as LazyFields).original),
    // A portal can be run only once.
    beforeCopy(fields) {
      const { original } = fields as LazyFields;
      const bind = original instanceof Statement ? original.bind?.bytes : undefined;
      return bind && bind.length === 1 + bind.readUInt32BE(1) ? bind : undefined;
    },
    respond: (response, fields) => (ending) =>
      session.refuse((fields as LazyFields).original, response as PostgresResponse, ending),
  };
}

function backend(session: Session, sink: FrameSink, limit: number): Codec {
  let hasResult = false;
  return {
    framer: new Framer(new PostgresScanner(false), sink, limit),
    ordered: true,
    decode(frame) {
      const letter = String.fromCharCode(frame.firstByte);
      const sent = session.received(letter);
      const followsResult = hasResult;
      if (letter !== 'S' && letter !== 'N') hasResult = false;
      if (sent?.hidden && 'CNZ'.includes(letter)) return VANISHES;
      if (sent?.refusal && letter === 'E') {
        sink.inject(sent.refusal.bytes, sent.refusal.ending);
        return VANISHES;
      }
      if (letter === 'Z') return followsResult ? TRAILS : undefined;
      const type =
        letter === 'D' ? 'row' : letter === 'E' ? 'error' : endsResult(letter) ? 'reply' : undefined;
      if (type && type !== 'row') hasResult = true;
      return type && { type, fields: new Result(type, frame, sent?.request) };
    },
    encode,
    content(frame) {
      const range =
        frame[0] === 0x44 && valueRanges(frame, CONTENT).findLast((each) => each && each[1] > each[0]);
      return range ? contentIn(frame, ...range) : undefined;
    },
  };
}
