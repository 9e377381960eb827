import type * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { duration } from '../src/core/duration.ts';
import { options } from '../src/core/validate.ts';
import { stateFolderPath } from '../src/healing/state-folder.ts';
import { lazyEffect, ordering } from '../src/host/lazy-effect.ts';
import { pathSchema } from '../src/host/quantities.ts';

const parameters = options({
  path: pathSchema.describe('any path on it; not the root file system, nor that of the state folder'),
  duration: duration.describe('how long it lasts'),
});

export const freezeDisk = defineFault({
  name: 'freezeDisk',
  summary: 'Make every write to a file system wait.',
  parameters,
  effect: ordering(
    lazyEffect({ kind: 'freeze-disk', namespaces: [] }, () => import('../src/host/disks/freeze.ts')),
    (given: z.output<typeof parameters>) => ({ ...given, stateFolder: stateFolderPath() }),
  ),
});
