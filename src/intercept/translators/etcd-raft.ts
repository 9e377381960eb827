// etcd's members talk HTTP/1.1. Each asks each other for two endless chunked responses, which carry the
// messages *to* the asker: /raft/stream/message and /raft/stream/msgapp. While a stream is down, a message is
// the body of a POST to /raft. All else (versions, probes, snapshots, leases) passes unread.
import { framer, sized } from '../framing.ts';
import type { Codec, Protocol, Sink } from '../translator.ts';
import { bodyOf, bodyStart, encodeHttp, headOf } from './http.ts';
import { type Exchange, type Head, httpScanner } from './http-framing.ts';
import { type RaftFields, readEntry, readRaft, writeRaft } from './raft-message.ts';

const STREAM = /^\/raft\/stream\/(message|msgapp)\/([\da-f]+)$/;
/** The first byte of each record on a msgapp stream. */
const KEEP_ALIVE = 0;
const COMPACT = 1;
const FULL = 2;

export const etcdRaft: Protocol = ({ limit, peers, identify }) => {
  const exchange: Exchange = { waiting: [] };

  const requests = (sink: Sink): Codec => {
    const scanner = httpScanner(true, exchange, { flows: ({ path }) => path === '/raft/snapshot' });
    return {
      ...framer(scanner, sink, limit),
      decode(frame) {
        const head = scanner.head as Head;
        const urls = (head.headers['x-peerurls'] ?? '').split(',');
        const sender = peers.findIndex((peer) => urls.some((url) => url.endsWith(`//${peer}`)));
        if (sender >= 0) identify(sender);
        return head.method === 'POST' && head.path === '/raft' ? readRaft(bodyOf(head, frame)) : undefined;
      },
      encode: (fields, frame) =>
        encodeHttp({ ...headOf(frame), body: writeRaft(fields as RaftFields) }, frame),
      payload: (frame) => [bodyStart(frame), frame.length],
    };
  };

  const responses = (sink: Sink): Codec => {
    let records: Pick<Codec, 'read' | 'midway'> | undefined;
    let appends = false;
    const scanner = httpScanner(false, exchange, {
      flows({ status }, request) {
        const [, kind, asker] = STREAM.exec(request?.path ?? '') ?? [];
        if (status !== 200 || !request || !kind) return false;
        appends = kind === 'msgapp';
        const ends = { to: decimal(asker), from: decimal(request.headers['x-raft-to']) };
        const translate = appends ? expander(ends) : (record: Buffer) => record;
        records = framer(sized(appends ? appendLength : plainLength, limit), chunked(sink, translate), limit);
        return true;
      },
      content: (bytes) => records?.read(bytes),
    });
    const outer: Sink = {
      message: sink.pass,
      pass: sink.pass,
      problem: sink.problem,
      // The content has gone through `records`, so only the end of the body is left to send.
      rest: () => scanner.streaming || sink.pass(Buffer.from('0\r\n\r\n')),
    };
    const payload = (frame: Buffer): [number, number] => [
      frame.indexOf(10) + (appends ? 10 : 9),
      frame.length - 2,
    ];
    return {
      ...framer(scanner, outer, limit),
      midway: () => records?.midway() ?? false,
      decode(frame) {
        if (appends && frame[frame.indexOf(10) + 1] === KEEP_ALIVE) return undefined;
        const message = readRaft(frame.subarray(...payload(frame)));
        // A heartbeat from nobody to nobody only keeps the stream alive.
        return Number(message.fields.from ?? 0) === 0 ? undefined : message;
      },
      encode: (fields) => asChunk(asRecord(writeRaft(fields as RaftFields), appends)),
      payload,
    };
  };

  return (direction, sink) => (direction === 'upstream' ? requests(sink) : responses(sink));
};

/** Gives each record a chunk of its own, so that one can be dropped or moved without the others. */
function chunked(sink: Sink, translate: (record: Buffer) => Buffer): Sink {
  const pass = (bytes: Buffer): void => sink.pass(asChunk(bytes));
  return {
    message: (record) => sink.message(asChunk(translate(record))),
    pass,
    rest: pass,
    problem: sink.problem,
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
