import { SkipError } from '../../core/errors.ts';
import { readTls, type TlsFiles } from '../../input/pem.ts';
import { type Caller, callerFor, UnreachableError } from '../http.ts';

/** Seconds that one member has to answer. One that is cut off from its leader does not answer at all. */
const TIMEOUT = 3;

export interface Entry {
  key: string;
  value: string;
  lease: string;
}

/** The few calls of etcd's v3 API that slots need, through its JSON gateway. */
export interface Etcd {
  list(prefix: string, signal?: AbortSignal): Promise<Entry[]>;
  /** Writes the entry unless its key exists. Returns whether the key is now under that lease. */
  create(entry: Entry, signal?: AbortSignal): Promise<boolean>;
  grant(seconds: number, signal?: AbortSignal): Promise<string>;
  renew(lease: string, signal?: AbortSignal): Promise<void>;
  revoke(lease: string): Promise<void>;
}

type Range = { kvs?: Partial<Entry>[] };

export function openEtcd(urls: readonly string[], tls: TlsFiles): Etcd {
  const caller = callerFor(readTls(tls, 'metafaults.atMost: tls.'));
  let members = [...urls];

  /** Every call here is safe twice, and so may go on to the next member. */
  async function call<Answer>(path: string, body: object, signal?: AbortSignal): Promise<Answer> {
    const problems: string[] = [];
    for (const url of members) {
      try {
        const answer = await caller(`${url}/v3/${path}`, { method: 'POST', body, timeout: TIMEOUT, signal });
        const { header, result, message } = (answer.body ?? {}) as Record<string, unknown>;
        if (header || result || /lease not found/.test(path === 'lease/revoke' ? `${message}` : '')) {
          members = [url, ...members.filter((other) => other !== url)];
          return answer.body as Answer;
        }
        problems.push(`${url}: ${message ?? explain(answer)}`);
      } catch (error) {
        if (!(error instanceof UnreachableError)) throw error;
        problems.push(`${url}: ${error.message}`);
      }
    }
    throw new SkipError(`etcd is unreachable (${problems.join('; ')})`);
  }

  return {
    async list(prefix, signal) {
      // The prefix ends in `/`, and `0` is the byte after that.
      const range = { key: encode(prefix), range_end: encode(`${prefix.slice(0, -1)}0`) };
      const { kvs = [] } = await call<Range>('kv/range', range, signal);
      return kvs.map(({ key, value, lease = '' }) => ({ key: decode(key), value: decode(value), lease }));
    },
    async create({ key, value, lease }, signal) {
      const transaction = {
        compare: [{ key: encode(key), target: 'CREATE', result: 'EQUAL', create_revision: 0 }],
        success: [{ request_put: { key: encode(key), value: encode(value), lease } }],
        // An earlier try whose answer was lost may have written it.
        failure: [{ request_range: { key: encode(key) } }],
      };
      type Answer = { succeeded?: boolean; responses: { response_range?: Range }[] };
      const { succeeded, responses } = await call<Answer>('kv/txn', transaction, signal);
      return succeeded === true || responses[0]?.response_range?.kvs?.[0]?.lease === lease;
    },
    grant: async (seconds, signal) =>
      (await call<{ ID: string }>('lease/grant', { TTL: seconds }, signal)).ID,
    renew: (lease, signal) => call('lease/keepalive', { ID: lease }, signal),
    revoke: (lease) => call('lease/revoke', { ID: lease }),
  };
}

function explain({ status, body }: Awaited<ReturnType<Caller>>): string {
  if (/^CommonName of client/.test(`${body}`))
    return 'with auth on, its JSON gateway refuses a certificate that has a common name. Give tls a certificate without one, or use an etcd that has no auth';
  if (status === 404)
    return 'it serves no JSON gateway under /v3. With --config-file, etcd 3.4 needs enable-grpc-gateway: true. Before 3.4 there is none';
  return `status ${status}, and not from etcd's JSON gateway`;
}

function encode(text: string): string {
  return Buffer.from(text).toString('base64');
}

function decode(base64 = ''): string {
  return Buffer.from(base64, 'base64').toString();
}
