import { defineFault } from '../src/core/define.ts';
import { duration } from '../src/core/duration.ts';
import { options } from '../src/core/validate.ts';
import { lazyEffect } from '../src/host/lazy-effect.ts';
import { targetsSchema } from '../src/host/processes/target.ts';
import { percentUpTo } from '../src/host/quantities.ts';

const parameters = options({
  targets: targetsSchema,
  percent: percentUpTo(100_000)
    .refine((percent) => percent >= 1, 'expected at least 1')
    .describe('of one core, for each target; 200 is two cores'),
  duration: duration.describe('how long it lasts'),
});

export const throttleCpu = defineFault({
  name: 'throttleCpu',
  summary: "Cap the processes' CPU time, in a cgroup.",
  parameters,
  effect: lazyEffect(
    { kind: 'throttle-cpu', namespaces: ['pid'] },
    () => import('../src/host/resources/cpu-limit.ts'),
  ),
});
