import { defineFault } from '../src/core/define.ts';
import { type Duration, duration } from '../src/core/duration.ts';
import { options } from '../src/core/validate.ts';
import { type KillOrder, killEffect, signalSchema } from '../src/host/processes/kill.ts';
import { type Targets, targetsSchema } from '../src/host/processes/target.ts';

export const killDaemons = defineFault({
  name: 'killDaemons',
  summary: 'Send a signal that ends the processes, and start them again later.',
  parameters: options({
    targets: targetsSchema,
    signal: signalSchema.describe("by name or number, such as 'SIGKILL'"),
    restartAfter: duration.optional().describe('how long they stay down; without it they stay dead'),
  }),
  positional: (targets: Targets, signal: string | number, restartAfter?: Duration) => ({
    targets,
    signal,
    restartAfter,
  }),
  effect: killEffect((order: KillOrder) => order),
});
