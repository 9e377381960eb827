import type * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { options, wholeNumber } from '../src/core/validate.ts';
import { lazyEffect, ordering } from '../src/host/lazy-effect.ts';
import { pathSchema, sizeSchema } from '../src/host/quantities.ts';

const parameters = options({
  path: pathSchema.describe('a regular file'),
  bytes: sizeSchema.optional().describe('how many in a row are changed; 1 by default'),
  offset: wholeNumber('an offset', 0, Number.MAX_SAFE_INTEGER)
    .optional()
    .describe('where; drawn from the seed by default'),
});

export const corruptFile = defineFault({
  name: 'corruptFile',
  summary: 'Change bytes of a file, and leave it so. `gremlins restore` puts them back.',
  parameters,
  effect: ordering(
    lazyEffect({ kind: 'corrupt-file', namespaces: [] }, () => import('../src/host/disks/damage.ts')),
    (given: z.output<typeof parameters>) => ({ ...given, how: 'corrupt' as const }),
  ),
});
