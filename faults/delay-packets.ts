import type * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { delay } from '../src/core/duration.ts';
import { options } from '../src/core/validate.ts';
import { ordering } from '../src/host/lazy-effect.ts';
import { narrowing, shaping } from '../src/host/network/narrowing.ts';
import { percentSchema } from '../src/host/quantities.ts';

const parameters = options({
  delay: delay
    .refine((seconds) => seconds > 0 && seconds <= 60, 'expected above 0 and at most 60s')
    .describe("in each direction, such as '50ms'"),
  jitter: delay.optional().describe('how far each delay may stray, either way; packets keep their order'),
  duplicate: percentSchema.optional().describe('the percentage that is sent twice; needs netem'),
  reorder: percentSchema.optional().describe('the percentage that skips the delay; needs netem'),
  corrupt: percentSchema.optional().describe('the percentage with one bit flipped; needs netem'),
  ...narrowing,
}).refine(({ delay, jitter = 0 }) => !(jitter > delay), {
  message: 'expected a jitter no longer than the delay',
});

export const delayPackets = defineFault({
  name: 'delayPackets',
  summary: 'Hold each packet for a while. With netem, also duplicate, reorder or corrupt some.',
  parameters,
  effect: ordering(
    shaping,
    async ({ delay, jitter = 0, duplicate, reorder, corrupt, ...rest }: z.output<typeof parameters>, ctx) => {
      const extras = Object.entries({ duplicate, reorder, corrupt }).flatMap(([name, percent]) =>
        percent ? [`${name} ${percent.toFixed(4).replace(/\.?0+$/, '')}%`] : [],
      );
      const by = `${exactly(delay)}${jitter > 0 ? ` ± ${exactly(jitter)}` : ''}`;
      const order = {
        ...rest,
        verb: `delay packets by ${by}${extras.length > 0 ? ` (${extras.join(', ')})` : ''}`,
        wait: delay + jitter,
      };
      const { hasNetem } = await import('../src/host/network/relay.ts');
      if (await hasNetem()) {
        const [mean, spread] = [delay, jitter].map((seconds) => Math.round(seconds * 1e6));
        // Its default queue of 1,000 packets would turn delay into loss. With a rate, jitter does not reorder.
        return {
          ...order,
          qdisc: () =>
            `netem limit 1000000 delay ${mean}us ${jitter > 0 ? `${spread}us rate 1tbit ` : ''}${extras.join(' ')}`,
        };
      }
      if (extras.length > 0)
        throw new Error(
          'duplicate, reorder and corrupt need netem, which this kernel lacks. Try: sudo modprobe sch_netem',
        );
      return { ...order, relay: { delay, jitter, seed: ctx.random.integer(0, 2 ** 31) } };
    },
  ),
});

/** A delay within a rack is a fraction of a millisecond, which a duration's usual form rounds away. */
function exactly(seconds: number): string {
  return seconds < 1 ? `${Number((seconds * 1000).toFixed(3))}ms` : `${seconds}s`;
}
