import { Agent, request } from 'undici';
import { attempt, codeOf, messageOf } from '../core/errors.ts';
import type { TlsMaterial } from '../input/pem.ts';

export interface Call {
  method: 'GET' | 'POST' | 'DELETE';
  headers?: Record<string, string>;
  body?: object;
  /** In seconds, for the whole exchange. */
  timeout: number;
  signal?: AbortSignal;
  /** With this, a call that has timed out keeps its connection until then. */
  hangUp?: AbortSignal;
}

/** No answer came. `code` is the system's or the TLS library's, or `TIMEOUT`. */
export class UnreachableError extends Error {
  readonly code: string | undefined;

  constructor(message: string, code: string | undefined) {
    super(message);
    this.code = code;
  }
}

export type Caller = (url: string, call: Call) => Promise<{ status: number; body: unknown }>;

/** Kept, so that one fault after another finds the connections open. */
const callers = new Map<string, Caller>();

/** Sends and receives JSON. It follows no redirect and uses no proxy, as a token goes with it. */
export function callerFor(tls: TlsMaterial): Caller {
  const id = JSON.stringify(tls);
  const caller = callers.get(id) ?? makeCaller(tls);
  callers.set(id, caller);
  return caller;
}

function makeCaller(tls: TlsMaterial): Caller {
  const dispatcher = new Agent({
    connect: { ...tls, autoSelectFamily: true },
    maxResponseSize: 16 * 2 ** 20,
    headersTimeout: 0,
  });
  return async (url, { method, headers, body, timeout, signal, hangUp }) => {
    signal?.throwIfAborted();
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    const connection = new AbortController();
    const close = (): void => connection.abort();
    const timer = setTimeout(abort, timeout * 1000);
    signal?.addEventListener('abort', abort);
    const exchange = async (): ReturnType<Caller> => {
      const response = await request(url, {
        dispatcher,
        method,
        headers: body ? { ...headers, 'content-type': 'application/json' } : headers,
        body: body && JSON.stringify(body),
        signal: connection.signal,
      });
      const text = await response.body.text();
      return { status: response.statusCode, body: attempt(() => JSON.parse(text)) ?? text };
    };
    try {
      // undici does not heed a signal while it connects.
      return await new Promise((resolve, reject) => {
        stop.signal.addEventListener('abort', reject);
        exchange().then(resolve, reject);
      });
    } catch (error) {
      if (hangUp && stop.signal.aborted && !signal?.aborted) hangUp.addEventListener('abort', close);
      else close();
      signal?.throwIfAborted();
      if (stop.signal.aborted) throw new UnreachableError(`no answer within ${timeout}s`, 'TIMEOUT');
      const { reason } = error as { reason?: string };
      throw new UnreachableError(reason || messageOf(error) || `${codeOf(error)}`, codeOf(error));
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    }
  };
}
