import { MORE, type Scanner } from './framing.ts';

const LONGEST_HEAD = 2 ** 17;
const START_LINE = /^(?:HTTP\/1\.[01] (\d{3})(?: .*)?|([\w!#$%&'*+.^`|~-]+) (\S+) HTTP\/1\.[01])$/;

export interface Head {
  /** The start line and the header lines, as they came. */
  lines: string[];
  method?: string;
  path?: string;
  status?: number;
  /** By lower-case name. */
  headers: Record<string, string>;
}

/** What the two directions of a connection know together. */
export interface Exchange {
  /** The requests that have had no final response. */
  waiting: Head[];
  /** The connection has been upgraded, and is no longer HTTP. */
  tunnel?: boolean;
}

export interface HttpScanner extends Scanner {
  /** Of the current message, and then of the last. */
  head?: Head;
  /** The request that a response answers. */
  request?: Head;
  /** Whether that message ended with its head, though a body follows. */
  headOnly: boolean;
}

export interface Streaming {
  /** Whether the body must flow as it comes, and not wait to be whole. */
  flows(head: Head, request: Head | undefined): boolean;
  /** Sees the content of such a body, without the chunk framing. */
  content?(bytes: Buffer): void;
}

export function parseHead(lines: string[]): Head {
  const [, status, method, path] = START_LINE.exec(lines[0] ?? '') ?? [];
  const headers: Record<string, string> = Object.create(null);
  for (const line of lines.slice(1)) {
    const [name, value] = splitHeader(line);
    headers[name] = name in headers ? `${headers[name]}, ${value}` : value;
  }
  return { lines, method, path, status: status ? Number(status) : undefined, headers: { ...headers } };
}

export function splitHeader(line: string): [name: string, value: string] {
  const colon = line.indexOf(':');
  return [line.slice(0, Math.max(colon, 0)).toLowerCase(), line.slice(colon + 1).trim()];
}

export function isChunked({ headers }: Head): boolean {
  return /chunked$/i.test(headers['transfer-encoding'] ?? '');
}

/** HTTP/1.0 and 1.1, as RFC 9112 delimits them. */
export function httpScanner(requests: boolean, exchange: Exchange, streaming: Streaming): HttpScanner {
  let state: 'head' | 'body' | 'size' | 'chunk' | 'chunk-end' | 'trailers' = 'head';
  let lines: string[] = [];
  let partial = '';
  let textSize = 0;
  let left = 0;

  /** True when the message, or the head of a flowing one, is complete. */
  const afterHead = (head: Head): boolean => {
    const { status = 200, headers } = head;
    const request = requests ? undefined : exchange.waiting[0];
    Object.assign(scanner, { head, request, headOnly: false });
    if (requests) exchange.waiting.push(head);
    else if (status >= 200) exchange.waiting.shift();
    if (status === 101 || (request?.method === 'CONNECT' && status >= 200 && status < 300))
      exchange.tunnel = true;
    if (exchange.tunnel || status < 200 || status === 204 || status === 304 || request?.method === 'HEAD')
      return true;
    const length = headers['content-length'];
    if (isChunked(head)) state = 'size';
    else if (length !== undefined && !/^\d{1,15}$/.test(length))
      throw new Error('a Content-Length is not a number');
    else {
      left = Number(length ?? (requests ? 0 : Infinity));
      if (left === 0) return true;
      state = 'body';
      scanner.endsAtClose = left === Infinity;
    }
    scanner.headOnly = streaming.flows(head, request);
    return scanner.headOnly;
  };

  const afterLine = (line: string): boolean => {
    if (state === 'head') {
      if (lines.length === 0 && line !== '' && !START_LINE.test(line)) throw new Error('this is not HTTP/1');
      if (line !== '') lines.push(line);
      if (line !== '' || lines.length === 0) return false;
      const head = parseHead(lines);
      lines = [];
      textSize = 0;
      return afterHead(head);
    }
    textSize = 0;
    if (state === 'trailers') {
      if (line === '') state = 'head';
      return line === '';
    }
    if (state === 'chunk-end') state = 'size';
    else {
      if (!/^[\da-f]{1,12}\s*(;|$)/i.test(line)) throw new Error('an HTTP chunk has no size');
      left = Number.parseInt(line, 16);
      state = left > 0 ? 'chunk' : 'trailers';
    }
    return false;
  };

  const advance = (chunk: Buffer, start: number): number => {
    let at = start;
    while (at < chunk.length) {
      if (state === 'body' || state === 'chunk') {
        const taken = Math.min(left, chunk.length - at);
        if (scanner.streaming) streaming.content?.(chunk.subarray(at, at + taken));
        at += taken;
        left -= taken;
        if (left === 0) state = state === 'body' ? 'head' : 'chunk-end';
        if (state === 'head') return at;
        continue;
      }
      const end = chunk.indexOf(10, at);
      textSize += (end < 0 ? chunk.length : end + 1) - at;
      if (textSize > LONGEST_HEAD) throw new Error(`an HTTP head is longer than ${LONGEST_HEAD} bytes`);
      partial += chunk.toString('latin1', at, end < 0 ? chunk.length : end);
      if (end < 0) break;
      const line = partial.replace(/\r$/, '');
      partial = '';
      at = end + 1;
      if (afterLine(line)) return at;
    }
    return MORE;
  };

  const scanner: HttpScanner = {
    headOnly: false,
    get streaming() {
      return exchange.tunnel || (scanner.headOnly && state !== 'head');
    },
    scan: (chunk, start) => (exchange.tunnel ? MORE : advance(chunk, start)),
  };
  return scanner;
}
