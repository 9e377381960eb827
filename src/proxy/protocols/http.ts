import { isDeepStrictEqual } from 'node:util';
import { parseJson, writeJson } from '../../input/json.ts';
import { bytesOf, textOrBytes } from '../rules/fields.ts';
import { framer } from './framing.ts';
import { type Exchange, type Head, httpScanner, isChunked, parseHead, splitHeader } from './http-framing.ts';
import type { Protocol } from './translator.ts';

interface HttpFields {
  method?: string;
  path?: string;
  status?: number;
  headers: Record<string, unknown>;
  /** Parsed, if it is JSON. */
  body?: unknown;
}

/** A client that expects 100 Continue holds its body back, and an event stream never ends. */
function flows({ headers }: Head): boolean {
  return (
    /100-continue/i.test(headers.expect ?? '') || /^text\/event-stream/i.test(headers['content-type'] ?? '')
  );
}

/** HTTP/1. A request's type is its method, and a response also has its request's method and path. */
export const http: Protocol = ({ limit }) => {
  const exchange: Exchange = { waiting: [] };
  return (direction, sink) => {
    const scanner = httpScanner(direction === 'upstream', exchange, { flows });
    return {
      ...framer(scanner, sink, limit),
      decode(frame) {
        const head = scanner.head as Head;
        const { method, path } = scanner.request ?? head;
        const { status, headers } = head;
        if (status !== undefined && status < 200 && status !== 101) return undefined;
        const body = scanner.headOnly ? undefined : readBody(head, bodyOf(head, frame));
        const fields: HttpFields = { method, path, status, headers, body };
        return { type: head.method ?? 'response', fields };
      },
      encode: (fields, frame) => encodeHttp(fields as HttpFields, frame),
      payload(frame) {
        const start = bodyStart(frame);
        if (!isChunked(headOf(frame))) return [start, frame.length];
        return chunksOf(frame)[0] ?? [start, start];
      },
    };
  };
};

export function headOf(frame: Buffer): Head {
  return parseHead(frame.toString('latin1', 0, bodyStart(frame)).trim().split(/\r?\n/));
}

export function bodyOf(head: Head, frame: Buffer): Buffer {
  if (!isChunked(head)) return frame.subarray(bodyStart(frame));
  return Buffer.concat(chunksOf(frame).map((range) => frame.subarray(...range)));
}

export function bodyStart(frame: Buffer): number {
  const blank = /[^\r\n]\r?\n\r?\n/.exec(frame.toString('latin1', 0, 2 ** 18));
  return blank ? blank.index + blank[0].length : frame.length;
}

/** Header lines that did not change keep their place and their spelling. */
export function encodeHttp({ method, path, status, headers, body }: HttpFields, frame: Buffer): Buffer {
  const head = headOf(frame);
  const wanted = new Map(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
  let content = frame.subarray(bodyStart(frame));
  const was = body === undefined ? undefined : readBody(head, bodyOf(head, frame));
  if (!isDeepStrictEqual(body, was)) {
    if (flows(head)) throw new Error('the body of a streamed message cannot be changed');
    const text =
      typeof was === 'string' || was instanceof Uint8Array ? undefined : bodyOf(head, frame).toString();
    content =
      typeof body === 'string' || body instanceof Uint8Array
        ? bytesOf(body)
        : Buffer.from(writeJson(body, text));
    wanted.set('content-length', content.length).delete('transfer-encoding');
    wanted.delete('content-encoding');
  }
  const [first, ...rest] = head.lines as [string, ...string[]];
  const isKept = (name: string): boolean => wanted.get(name) === head.headers[name];
  let start = first;
  if (head.method) start = `${method} ${path} ${first.slice(-8)}`;
  else if (status !== head.status) start = `${first.slice(0, 8)} ${status} Changed by gremlins`;
  const lines = [
    start,
    ...rest.filter((line) => isKept(splitHeader(line)[0])),
    ...[...wanted].flatMap(([name, value]) => (isKept(name) || value === null ? [] : `${name}: ${value}`)),
  ];
  if (lines.some((line) => /[\r\n]/.test(line))) throw new Error('a header cannot hold a line break');
  return Buffer.concat([Buffer.from(`${lines.join('\r\n')}\r\n\r\n`, 'latin1'), content]);
}

function readBody({ headers }: Head, bytes: Buffer): unknown {
  const body = textOrBytes(bytes);
  try {
    return typeof body === 'string' && /json/i.test(headers['content-type'] ?? '') ? parseJson(body) : body;
  } catch {
    // The message is still HTTP, and rules on its head must see it.
    return body;
  }
}

function chunksOf(frame: Buffer): [number, number][] {
  const ranges: [number, number][] = [];
  for (let at = bodyStart(frame); at < frame.length; ) {
    const start = frame.indexOf(10, at) + 1;
    const size = Number.parseInt(frame.toString('latin1', at, start), 16);
    if (!(size > 0)) break;
    ranges.push([start, start + size]);
    at = frame.indexOf(10, start + size) + 1 || frame.length;
  }
  return ranges;
}
