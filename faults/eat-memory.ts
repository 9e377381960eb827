import { defineFault } from '../src/core/define.ts';
import { duration } from '../src/core/duration.ts';
import { options } from '../src/core/validate.ts';
import { lazyEffect } from '../src/host/lazy-effect.ts';
import { shareSchema } from '../src/host/quantities.ts';

const parameters = options({
  size: shareSchema.describe("such as '2GiB', or a share of the free memory such as '80%'"),
  duration: duration.describe('how long it lasts'),
});

export const eatMemory = defineFault({
  name: 'eatMemory',
  summary: "Take memory and keep it, in a process that is the kernel's first choice to kill.",
  parameters,
  effect: lazyEffect(
    { kind: 'eat-memory', namespaces: ['pid'] },
    () => import('../src/host/resources/memory-hog.ts'),
  ),
});
