import * as z from 'zod';
import { InputError } from '../core/errors.ts';
import type { Healing } from '../healing/recovery.ts';
import { type Call, callerFor, UnreachableError } from './http.ts';
import type { Access } from './nodes.ts';
import { ApiError, type NodeStatus, type RunView } from './protocol.ts';
import { readAuthority } from './tls.ts';
import { existingToken, readTokenFile } from './token.ts';

/** One node's API. Every error names the node. */
export interface NodeClient {
  name: string;
  url: string;
  ask<Answer>(
    answer: Shape<Answer>,
    path: string,
    call: Omit<Call, 'timeout'> & { timeout?: number },
  ): Promise<Answer>;
}

/** Enough of an answer to tell gremlins from whatever else may listen on that port. */
type Shape<Answer> = (body: unknown) => body is Answer;

function shape<Answer>(fields: z.ZodRawShape): Shape<Answer> {
  const schema = z.object(fields);
  return (body): body is Answer => schema.safeParse(body).success;
}

const objects = z.array(z.object({}));

export const ANSWERS = {
  run: shape<RunView>({ id: z.string(), state: z.string(), events: objects, next: z.number() }),
  status: shape<NodeStatus>({ halted: z.boolean(), addresses: z.array(z.string()), effects: objects }),
  faults: shape<{ faults: { name: string; parameters: string[] }[]; maxDuration: number }>({
    faults: objects,
    maxDuration: z.number(),
  }),
  healing: shape<Healing>({ healed: objects, failed: objects }),
  resumed: shape<{ wasHalted: boolean }>({ wasHalted: z.boolean() }),
};

export function connect(access: Access, givenToken?: string): Map<string, NodeClient> {
  const token = givenToken ?? (access.tokenFile ? readTokenFile(access.tokenFile) : existingToken())?.value;
  if (!token)
    throw new InputError(
      "cluster: there is no token. Set GREMLINS_TOKEN to the nodes' token, or give tokenFile",
    );
  const caller = callerFor({ ca: access.ca && readAuthority(access.ca, 'cluster: ca') });

  const client = (name: string, url: string): NodeClient => ({
    name,
    url,
    async ask(isAnswer, path, call) {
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
      if (isAnswer(body)) return body;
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
