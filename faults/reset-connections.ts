import type * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { options } from '../src/core/validate.ts';
import { ordering } from '../src/host/lazy-effect.ts';
import { filtering, narrowing } from '../src/host/network/narrowing.ts';

const parameters = options({ ...narrowing });

export const resetConnections = defineFault({
  name: 'resetConnections',
  summary: 'Reset the open TCP connections, and answer new ones with a reset.',
  parameters,
  effect: ordering(filtering, (given: z.output<typeof parameters>) => ({
    ...given,
    verb: 'reset connections',
    answer: 'reset' as const,
  })),
});
