import { defineFault } from '../src/core/define.ts';
import { duration } from '../src/core/duration.ts';
import { options } from '../src/core/validate.ts';
import { lazyEffect } from '../src/host/lazy-effect.ts';
import { pathSchema, percentSchema, sizeSchema } from '../src/host/quantities.ts';

const parameters = options({
  path: pathSchema.describe('a folder on it, which gets the filler file'),
  percent: percentSchema.optional().describe('stop when df shows this much in use'),
  leave: sizeSchema.optional().describe("stop when this much is free, such as '100MB'"),
  duration: duration.describe('how long it lasts'),
}).refine(({ percent, leave }) => !(percent && leave), 'expected either percent or leave, not both');

export const fillDisk = defineFault({
  name: 'fillDisk',
  summary: 'Fill a file system, until even root gets ENOSPC or to a level.',
  parameters,
  effect: lazyEffect(
    { kind: 'fill-disk', namespaces: [], survivesReboot: true },
    () => import('../src/host/disks/fill.ts'),
  ),
});
