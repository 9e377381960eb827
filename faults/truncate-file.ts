import type * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { options } from '../src/core/validate.ts';
import { lazyEffect, ordering } from '../src/host/lazy-effect.ts';
import { pathSchema, sizeSchema } from '../src/host/quantities.ts';

const parameters = options({
  path: pathSchema.describe('a regular file'),
  bytes: sizeSchema
    .optional()
    .describe('how many are cut off; from 1 to 4096, drawn from the seed, by default'),
});

export const truncateFile = defineFault({
  name: 'truncateFile',
  summary: 'Cut the end off a file, and leave it so. `gremlins restore` puts it back.',
  parameters,
  effect: ordering(
    lazyEffect({ kind: 'truncate-file', namespaces: [] }, () => import('../src/host/disks/damage.ts')),
    (given: z.output<typeof parameters>) => ({ ...given, how: 'truncate' as const }),
  ),
});
