import { defineFault } from '../src/core/define.ts';
import { duration } from '../src/core/duration.ts';
import { options, parsed } from '../src/core/validate.ts';
import { lazyEffect } from '../src/host/lazy-effect.ts';
import { percentSchema } from '../src/host/quantities.ts';

const cores = parsed<number | string, number | { percent: number }>(
  "a number of cores, or a share such as '50%'",
  (value) => {
    const text = typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';
    if (/^[1-9]\d{0,3}$/.test(text)) return Number(text);
    const { data: percent } = percentSchema.safeParse(text);
    return percent && text.endsWith('%') ? { percent } : undefined;
  },
);

const parameters = options({
  percent: percentSchema.optional().describe('the load on each core; 100 by default'),
  cores: cores.optional().describe("how many, or a share such as '50%'; all by default"),
  duration: duration.describe('how long it lasts'),
});

export const burnCpu = defineFault({
  name: 'burnCpu',
  summary: 'Keep cores busy, with stress-ng.',
  parameters,
  effect: lazyEffect(
    { kind: 'burn-cpu', namespaces: ['pid'] },
    () => import('../src/host/resources/cpu-hog.ts'),
  ),
});
