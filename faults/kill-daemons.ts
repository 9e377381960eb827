import { type Duration, duration } from '../src/core/duration.ts';
import { defineFault } from '../src/core/faults/define.ts';
import { options } from '../src/core/validate.ts';
import { restarting } from '../src/host/abilities.ts';
import { type KillOrder, killEffect, killInContainers } from '../src/host/daemons/kill.ts';
import { signalSchema } from '../src/host/daemons/signals.ts';
import { type Targets, targetsSchema } from '../src/host/processes/target.ts';

/** Kills processes, and restarts them later. @example faults.killDaemons(['etcd'], 'SIGKILL', 5) */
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
  needs: restarting,
  unsealed: true,
  containers: killInContainers((order: KillOrder) => order),
  effect: killEffect((order: KillOrder) => order),
});
