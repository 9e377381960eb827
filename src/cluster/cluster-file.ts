import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { readSource } from '../config/read.ts';
import { options, wholeNumber } from '../core/validate.ts';
import { type Access, accessShape, nodesSchema } from './nodes.ts';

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
