import { constants } from 'node:os';
import { defineFault } from '../src/core/define.ts';
import { options } from '../src/core/validate.ts';
import { killEffect } from '../src/host/processes/kill.ts';
import { type Selector, type Targets, targetsSchema } from '../src/host/processes/target.ts';

export const restartDaemons = defineFault({
  name: 'restartDaemons',
  summary: 'Send SIGTERM, then SIGKILL after a grace period, and start the processes again.',
  parameters: options({ targets: targetsSchema }),
  positional: (targets: Targets) => ({ targets }),
  effect: killEffect(({ targets }: { targets: Selector[] }) => ({
    targets,
    signal: constants.signals.SIGTERM,
    insist: true,
    restartAfter: 0,
  })),
});
