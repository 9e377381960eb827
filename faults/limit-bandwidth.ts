import type * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { options } from '../src/core/validate.ts';
import { ordering } from '../src/host/lazy-effect.ts';
import { narrowing, shaping } from '../src/host/network/narrowing.ts';
import { formatBits, rateSchema } from '../src/host/quantities.ts';

/** In seconds of traffic at the rate: what may pass at once, and what waits before packets are lost. */
const BURST_TIME = 0.02;
const QUEUE_TIME = 0.2;

const parameters = options({
  rate: rateSchema.describe("for each direction, such as '1mbit' or '500kB/s'"),
  ...narrowing,
});

export const limitBandwidth = defineFault({
  name: 'limitBandwidth',
  summary: 'Queue the packets, and let them through at a fixed rate.',
  parameters,
  effect: ordering(shaping, ({ rate, ...rest }: z.output<typeof parameters>) => ({
    ...rest,
    verb: `limit traffic to ${formatBits(rate)}`,
    wait: QUEUE_TIME,
    qdisc(mtu: number) {
      // The bucket must hold a whole frame, and the queue several.
      const burst = Math.ceil(Math.max(mtu + 100, rate * BURST_TIME));
      const limit = Math.min(Math.ceil(Math.max(rate * QUEUE_TIME, 10 * burst)), 2 ** 31);
      return `tbf rate ${rate * 8}bit burst ${burst} limit ${limit}`;
    },
  })),
});
