import type * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { options } from '../src/core/validate.ts';
import { ordering } from '../src/host/lazy-effect.ts';
import { narrowing, shaping } from '../src/host/network/narrowing.ts';
import { percentSchema } from '../src/host/quantities.ts';

const parameters = options({
  percent: percentSchema.describe('the share that is lost in each direction'),
  ...narrowing,
});

export const losePackets = defineFault({
  name: 'losePackets',
  summary: 'Lose a share of the packets, at random.',
  parameters,
  effect: ordering(shaping, ({ percent, ...rest }: z.output<typeof parameters>) => ({
    ...rest,
    verb: `lose ${percent}% of packets`,
    loss: percent,
  })),
});
