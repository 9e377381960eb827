import protobuf from 'protobufjs';
import type { Decoded } from '../translator.ts';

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

export function readEntry(bytes: Buffer): { index: number } {
  return ENTRY.toObject(ENTRY.decode(bytes), { longs: Number }) as { index: number };
}

export function writeRaft(fields: RaftFields): Buffer {
  const type = TYPES.includes(fields.type) ? TYPES.indexOf(fields.type) : Number(fields.type);
  if (!Number.isInteger(type)) throw new Error(`Raft has no message type ${fields.type}`);
  const unknown = Object.keys(fields).find((name) => !MESSAGE.fields[name]);
  if (unknown) throw new Error(`a Raft message has no field ${unknown}`);
  return Buffer.from(MESSAGE.encode(MESSAGE.fromObject({ ...fields, type })).finish());
}
