// etcd's members talk HTTP/1.1. Each asks each other for two endless chunked responses, which carry the
// messages *to* the asker: /raft/stream/message and /raft/stream/msgapp. While a stream is down, a message is
// the body of a POST to /raft. All else (versions, probes, snapshots, leases) passes unread.

import protobuf from 'protobufjs';
import { type Content, contentIn, Frame } from './frame.ts';
import { Framer, sized } from './framing.ts';
import { bodyOf } from './http/body.ts';
import { type Head, headOf } from './http/head.ts';
import { rewrite } from './http/rewrite.ts';
import { type Conversation, HttpScanner } from './http/scanner.ts';
import type { Codec, Decoded, FrameSink, Protocol } from './translator.ts';

const STREAM = /^\/raft\/stream\/(message|msgapp)\/([\da-f]+)$/;
/** The first byte of each record on a msgapp stream. */
const KEEP_ALIVE = 0;
const COMPACT = 1;
const FULL = 2;

export const etcdRaft: Protocol = ({ limit, peers, identify }) => {
  // Go's client does not pipeline, so a response is for the last request.
  let request: Head | undefined;
  const conversation: Conversation = { methodFor: () => request?.method };

  const requests = (sink: FrameSink): Codec => {
    const scanner = new HttpScanner(conversation, { flows: ({ path }) => path === '/raft/snapshot' });
    return {
      framer: new Framer(scanner, before(sink, { wants: () => 'whole' }), limit),
      decode(frame) {
        const { head } = scanner;
        request = head;
        const urls = `${head.headers()['x-peerurls']}`.split(',');
        const sender = peers.findIndex((peer) => urls.some((url) => url.endsWith(`//${peer}`)));
        if (sender >= 0) identify(sender);
        const isRaft = head.method === 'POST' && head.path === '/raft' && frame.state === 'whole';
        return isRaft ? readRaft(bodyOf(head, frame.bytes)) : undefined;
      },
      encode: (fields, { bytes }) => rewrite(headOf(bytes), bytes, { body: writeRaft(fields as RaftFields) }),
      content: (frame) => contentIn(frame, headOf(frame).size),
    };
  };

  const responses = (sink: FrameSink): Codec => {
    let records: Framer | undefined;
    let appends = false;
    const scanner: HttpScanner = new HttpScanner(conversation, {
      flows({ status }) {
        const [, kind, asker] = STREAM.exec(request?.path ?? '') ?? [];
        if (status !== 200 || !request || !kind) return false;
        appends = kind === 'msgapp';
        const ends = { to: decimal(asker), from: decimal(request.headers()['x-raft-to'] as string) };
        const translate = appends ? expander(ends) : (record: Buffer) => record;
        records = new Framer(
          sized(appends ? appendLength : plainLength, limit),
          chunked(sink, translate),
          limit,
        );
        return true;
      },
      content: (bytes) => records?.read(bytes),
    });
    const outer = before(sink, {
      wants: () => 'whole',
      message: ({ bytes }) => sink.pass(bytes),
      // The content has gone through `records`, so only the end of the body is left to send.
      rest: (bytes) =>
        records ? scanner.streaming || sink.pass(Buffer.from('0\r\n\r\n')) : sink.pass(bytes),
      begin: (bytes) => sink.pass(bytes),
    });
    const content = (frame: Buffer): Content =>
      contentIn(frame, frame.indexOf(10) + (appends ? 10 : 9), frame.length - 2);
    const messages = new Framer(scanner, outer, limit);
    return {
      framer: {
        read: (chunk) => messages.read(chunk),
        end: () => messages.end(),
        release: (why) => (records ?? messages).release(why),
        midway: () => records?.midway() ?? false,
      },
      decode({ bytes }) {
        if (appends && bytes[bytes.indexOf(10) + 1] === KEEP_ALIVE) return undefined;
        const message = readRaft(content(bytes).bytes);
        // A heartbeat from nobody to nobody only keeps the stream alive.
        return Number(message.fields.from ?? 0) === 0 ? undefined : message;
      },
      encode: (fields) => asChunk(asRecord(writeRaft(fields as RaftFields), appends)),
      content,
    };
  };

  return (direction, sink) => (direction === 'upstream' ? requests(sink) : responses(sink));
};

/** Gives each record a chunk of its own, so that one can be dropped or moved without the others. */
function chunked(sink: FrameSink, translate: (record: Buffer) => Buffer): FrameSink {
  return before(sink, {
    isFull: () => false,
    message: ({ bytes }) => sink.message(new Frame(asChunk(translate(bytes)))),
    pass: (bytes) => sink.pass(asChunk(bytes)),
  });
}

/** A sink that leaves all else to `sink`. */
function before(sink: FrameSink, own: Partial<FrameSink>): FrameSink {
  return {
    share: sink.share,
    isFull: () => sink.isFull(),
    wants: () => sink.wants(),
    message: (frame) => sink.message(frame),
    begin: (start) => sink.begin(start),
    complete: (frame) => sink.complete(frame),
    streamed: (why) => sink.streamed(why),
    rest: (bytes) => sink.rest(bytes),
    pass: (bytes) => sink.pass(bytes),
    inject: (...values) => sink.inject(...values),
    problem: (what) => sink.problem(what),
    ...own,
  };
}

/**
 * A compact record takes its term and index from the records before it, so it would change its meaning if one
 * of those were dropped. It is therefore sent on as the full message that it stands for.
 */
function expander(ends: { from: string; to: string }): (record: Buffer) => Buffer {
  let term = 0;
  let index = 0;
  return (record) => {
    if (record[0] === KEEP_ALIVE) return record;
    if (record[0] === FULL) {
      const { fields } = readRaft(record.subarray(9));
      term = fields.term;
      index = fields.entries.at(-1)?.index ?? fields.index;
      return record;
    }
    const entries = (entriesOf(record) as [number, number][]).map((range) =>
      readEntry(record.subarray(...range)),
    );
    const commit = numberAt(record, record.length - 8);
    const full = writeRaft({ type: 'MsgApp', ...ends, term, logTerm: term, index, entries, commit });
    index += entries.length;
    return asRecord(full, true);
  };
}

function plainLength(bytes: Buffer): number | undefined {
  return bytes.length < 8 ? undefined : 8 + numberAt(bytes, 0);
}

function appendLength(bytes: Buffer): number | undefined {
  if (bytes[0] === KEEP_ALIVE) return 1;
  if (bytes[0] !== COMPACT && bytes[0] !== FULL) throw new Error(`no msgapp record has the type ${bytes[0]}`);
  if (bytes.length < 9) return undefined;
  if (bytes[0] === FULL) return 9 + numberAt(bytes, 1);
  const entries = entriesOf(bytes);
  return entries && (entries.at(-1)?.[1] ?? 9) + 8;
}

/** A count, then each entry behind its length. Undefined until all the lengths are there. */
function entriesOf(record: Buffer): [number, number][] | undefined {
  const ranges: [number, number][] = [];
  for (let left = numberAt(record, 1), at = 9; left > 0; left--) {
    if (at + 8 > record.length) return undefined;
    const start = at + 8;
    at = start + numberAt(record, at);
    ranges.push([start, at]);
  }
  return ranges;
}

function asRecord(message: Buffer, appends: boolean): Buffer {
  const length = Buffer.alloc(8);
  length.writeBigUInt64BE(BigInt(message.length));
  return Buffer.concat([Buffer.from(appends ? [FULL] : []), length, message]);
}

function asChunk(bytes: Buffer): Buffer {
  return Buffer.concat([Buffer.from(`${bytes.length.toString(16)}\r\n`), bytes, Buffer.from('\r\n')]);
}

function numberAt(bytes: Buffer, offset: number): number {
  return Number(bytes.readBigUInt64BE(offset));
}

function decimal(hex = '0'): string {
  return BigInt(`0x${hex}`).toString();
}

/** By their numbers on the wire. */
const TYPES = `Hup Beat Prop App AppResp Vote VoteResp Snap Heartbeat HeartbeatResp Unreachable SnapStatus
  CheckQuorum TransferLeader TimeoutNow ReadIndex ReadIndexResp PreVote PreVoteResp`
  .split(/\s+/)
  .map((name) => `Msg${name}`);

const { root } = protobuf.parse(`
  syntax = "proto2";
  message Entry {
    optional int32 type = 1; optional uint64 term = 2; optional uint64 index = 3; optional bytes data = 4;
  }
  message Message {
    optional int32 type = 1; optional uint64 to = 2; optional uint64 from = 3; optional uint64 term = 4;
    optional uint64 logTerm = 5; optional uint64 index = 6; repeated Entry entries = 7;
    optional uint64 commit = 8; optional bytes snapshot = 9; optional bool reject = 10;
    optional uint64 rejectHint = 11; optional bytes context = 12; optional uint64 vote = 13;
  }`);
const MESSAGE = root.lookupType('Message');
const ENTRY = root.lookupType('Entry');

export interface RaftFields {
  type: string;
  /** Member ids, which need all 64 bits, as decimal text. */
  to?: string;
  from?: string;
  term: number;
  logTerm: number;
  index: number;
  commit: number;
  entries: { index: number }[];
}

export function readRaft(bytes: Buffer): Decoded & { fields: RaftFields } {
  const message = MESSAGE.decode(bytes);
  const { to, from } = MESSAGE.toObject(message, { longs: String });
  const fields = MESSAGE.toObject(message, { longs: Number, arrays: true });
  const type = TYPES[fields.type ?? 0] ?? String(fields.type);
  return { type, fields: { ...fields, type, to, from } as RaftFields };
}

function readEntry(bytes: Buffer): { index: number } {
  return ENTRY.toObject(ENTRY.decode(bytes), { longs: Number }) as { index: number };
}

export function writeRaft(fields: RaftFields): Buffer {
  const type = TYPES.includes(fields.type) ? TYPES.indexOf(fields.type) : Number(fields.type);
  if (!Number.isInteger(type)) throw new Error(`Raft has no message type ${fields.type}`);
  const unknown = Object.keys(fields).find((name) => !MESSAGE.fields[name]);
  if (unknown) throw new Error(`a Raft message has no field ${unknown}`);
  return Buffer.from(MESSAGE.encode(MESSAGE.fromObject({ ...fields, type })).finish());
}
