import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { period } from '../../core/duration.ts';
import { options, parsed, wholeNumber } from '../../core/validate.ts';
import { hostSchema } from '../../input/addresses.ts';
import { readSource } from '../../input/read.ts';
import { QUOTAS } from '../choice.ts';

export const MOST_NODES = 250;
/** Made absolute, so that a trace names the same file wherever it is replayed. */
export const fileSchema = parsed<string, string>("a file's path", (value) =>
  typeof value === 'string' && /^[^\0\n]+$/.test(value) ? resolve(value) : undefined,
);

/** A URL with a password is refused unseen: it would end up in traces and messages. */
export const urlSchema = z.preprocess(
  (value: string) => (typeof value === 'string' ? value.replace(/\/\/.*@/, '//(hidden)@') : value),
  parsed<string, string>('a URL such as https://db1:12321, with no user, password or query', (value) => {
    const url = typeof value === 'string' && URL.canParse(value) ? new URL(value) : undefined;
    if (!url || !/^https?:$/.test(url.protocol) || url.username || url.search || url.hash) return undefined;
    return url.href.replace(/\/+$/, '');
  }),
);

const nodeSchema = z.preprocess(
  (value: NodeAddress) => (value instanceof Object ? value : { url: value }),
  options({ url: urlSchema, addresses: z.array(hostSchema).min(1).optional() }),
);

export const nodesSchema = z
  .record(z.string(), nodeSchema, "expected an object of nodes, such as { n1: 'https://db1:12321' }")
  .check(({ value, issues }) => {
    const names = Object.keys(value);
    const refuse = (message: string, input: unknown, ...path: string[]): void =>
      void issues.push({ code: 'custom', message, input, path });
    if (names.length < 1 || names.length > MOST_NODES)
      refuse(`expected 1 to ${MOST_NODES} nodes`, names.length);
    const seen = new Map<string, string>();
    for (const [name, { url }] of Object.entries(value)) {
      if (!/^\w[\w.:-]{0,99}$/.test(name) || QUOTAS.some((quota) => quota === name))
        refuse(`expected a name of letters, digits and . : - _, other than ${QUOTAS.join(', ')}`, name, name);
      if (seen.has(url)) refuse(`expected a URL other than that of ${seen.get(url)}`, url, name);
      seen.set(url, name);
    }
  });

/** How the nodes are reached, without the token. A trace and a cluster file both hold this. */
export const accessShape = {
  ca: fileSchema.optional(),
  tokenFile: fileSchema.optional(),
  lease: period.refine((seconds) => seconds >= 1 && seconds <= 3600, 'expected 1s to 1h').default(10),
};

/** `addresses` are what a partition cuts; by default, all that the node reports. */
export type NodeAddress = string | { url: string; addresses?: string[] };

export interface Access {
  nodes: Record<string, { url: string; addresses?: string[] }>;
  ca?: string;
  tokenFile?: string;
  lease: number;
}

const SETTINGS = ['version', 'nodes', ...Object.keys(accessShape)];

/** Reads `{ version, nodes, ca, tokenFile, lease }`, or the nodes alone. Paths start from the file's folder. */
export function readClusterFile(file: string): Access {
  const source = readSource(file);
  const keys = source.data instanceof Object ? Object.keys(source.data) : [];
  if (!keys.some((key) => SETTINGS.includes(key)))
    return { nodes: source.parse(nodesSchema), lease: accessShape.lease.parse(undefined) };
  const path = z
    .string("expected a file's path")
    .transform((given) => resolve(dirname(file), given))
    .optional();
  const { version: _version, ...access } = source.parse(
    options({
      version: wholeNumber('a version that this gremlins knows,', 1, 1).optional(),
      nodes: nodesSchema,
      ...accessShape,
      ca: path,
      tokenFile: path,
    }),
  );
  return access;
}
