import * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { options } from '../src/core/validate.ts';
import { lazyEffect } from '../src/host/lazy-effect.ts';

export const reboot = defineFault({
  name: 'reboot',
  summary: 'Reboot this host.',
  parameters: options({
    abrupt: z.boolean().optional().describe('true to reset at once, as a power cut does, with no shutdown'),
  }),
  effect: lazyEffect({ kind: 'reboot', namespaces: [] }, () => import('../src/host/reboot.ts')),
});
