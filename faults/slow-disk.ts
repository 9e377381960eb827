import { defineFault } from '../src/core/define.ts';
import { duration } from '../src/core/duration.ts';
import { options } from '../src/core/validate.ts';
import { lazyEffect } from '../src/host/lazy-effect.ts';
import { targetsSchema } from '../src/host/processes/target.ts';
import { rateSchema } from '../src/host/quantities.ts';

const parameters = options({
  targets: targetsSchema,
  rate: rateSchema.describe("for reading and for writing, such as '1MB/s'"),
  duration: duration.describe('how long it lasts'),
});

export const slowDisk = defineFault({
  name: 'slowDisk',
  summary: 'Cap the rate at which the processes read and write each disk, in a cgroup.',
  parameters,
  effect: lazyEffect(
    { kind: 'slow-disk', namespaces: ['pid'] },
    () => import('../src/host/resources/disk-limit.ts'),
  ),
});
