import type * as z from 'zod';
import { InputError } from '../../core/errors.ts';
import { existingToken, readTokenFile } from '../../healing/token.ts';
import { readTls } from '../../input/pem.ts';
import { type Call, callerFor, UnreachableError } from '../http.ts';
import type { Access } from './access.ts';
import { ApiError } from './protocol.ts';

/** One node's API. Every error names the node. */
export interface NodeClient {
  name: string;
  url: string;
  ask<Answer>(
    answer: z.ZodType<Answer>,
    path: string,
    call: Omit<Call, 'timeout'> & { timeout?: number },
  ): Promise<Answer>;
}

export function connect(access: Access, givenToken?: string): Map<string, NodeClient> {
  const token = givenToken ?? (access.tokenFile ? readTokenFile(access.tokenFile) : existingToken())?.value;
  if (!token)
    throw new InputError(
      "cluster: there is no token. Set GREMLINS_TOKEN to the nodes' token, or give tokenFile",
    );
  const caller = callerFor(readTls({ ca: access.ca }, 'cluster: '));

  const client = (name: string, url: string): NodeClient => ({
    name,
    url,
    async ask(answer, path, call) {
      const headers = { ...call.headers, authorization: `Bearer ${token}` };
      const { status, body } = await caller(url + path, { timeout: access.lease, ...call, headers }).catch(
        (error: unknown) => {
          if (!(error instanceof UnreachableError)) throw error;
          throw new UnreachableError(
            `${name} (${url}) is unreachable: ${error.message}${hintFor(error)}`,
            error.code,
          );
        },
      );
      // Whatever else listens on that port must not pass for gremlins.
      if (answer.safeParse(body).success) return body as never;
      const { error } = (body ?? {}) as { error?: unknown };
      if (status >= 400 && typeof error === 'string') {
        const reason = status === 401 ? 'it has another token' : error;
        throw new ApiError(status, `${name} refused: ${reason}`);
      }
      throw new ApiError(status, `${name} (${url}) answered with status ${status}, and not as gremlins does`);
    },
  });
  return new Map(Object.entries(access.nodes).map(([name, { url }]) => [name, client(name, url)]));
}

function hintFor({ code = '' }: UnreachableError): string {
  if (code === 'ECONNREFUSED') return '. Is its web trigger running, with a host other than loopback?';
  if (/SELF_SIGNED|UNABLE_TO_/.test(code)) return ". Give ca, the certificate that signed the node's";
  if (/^(ERR_SSL_WRONG_VERSION|ERR_SSL_PACKET_LENGTH|EPROTO)/.test(code)) return '. Does it serve http?';
  return '';
}
