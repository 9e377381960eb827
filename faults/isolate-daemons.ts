import type * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { options } from '../src/core/validate.ts';
import { ordering } from '../src/host/lazy-effect.ts';
import { filtering, narrowing } from '../src/host/network/narrowing.ts';
import { targetsSchema } from '../src/host/processes/target.ts';

const { targets: _optional, ...others } = narrowing;
const parameters = options({ targets: targetsSchema, ...others });

export const isolateDaemons = defineFault({
  name: 'isolateDaemons',
  summary: 'Drop all that the processes send and receive, while their neighbours carry on.',
  parameters,
  effect: ordering(filtering, (given: z.output<typeof parameters>) => ({
    ...given,
    verb: 'drop all traffic',
    answer: 'drop' as const,
  })),
});
