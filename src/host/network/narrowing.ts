import * as z from 'zod';
import { oneOrMore } from '../../core/validate.ts';
import { lazyEffect } from '../lazy-effect.ts';
import { portSchema, targetsSchema } from '../processes/target.ts';
import { directionSchema, peersSchema } from './addresses.ts';
import { cutDuration } from './firewall.ts';

/** The options that all grey network faults share. */
export const narrowing = {
  duration: cutDuration,
  peers: peersSchema.optional().describe('only traffic with these host names, addresses or CIDR ranges'),
  ports: oneOrMore(portSchema, 'port')
    .optional()
    .describe('only TCP and UDP with one of these ports at either end'),
  targets: targetsSchema.optional().describe('only the traffic of these processes'),
  direction: directionSchema,
  spareSsh: z.boolean().optional().describe("false to hit this host's SSH server too"),
};

export type Narrowing = z.output<z.ZodObject<typeof narrowing>>;

/** Loses or queues packets. Its faults share one kind, so that they see each other's stages and settings. */
export const shaping = lazyEffect({ kind: 'shape-traffic', namespaces: ['net'] }, () => import('./lanes.ts'));

/** Drops or refuses packets, in the firewall. */
export const filtering = lazyEffect(
  { kind: 'filter-traffic', namespaces: ['net', 'pid'] },
  () => import('./filter.ts'),
);
