import * as z from 'zod';
import { oneOrMore } from '../../core/validate.ts';
import { peersSchema, portsSchema } from '../../input/addresses.ts';
import { targetsSchema } from '../processes/target.ts';
import { directionSchema } from './addresses.ts';
import { cutDuration } from './firewall/firewall.ts';

/** The options that all grey network faults share. */
export const trafficSelector = {
  duration: cutDuration,
  peers: peersSchema.optional().describe('only traffic with these host names, addresses or CIDR ranges'),
  ports: oneOrMore(portsSchema, 'port')
    .optional()
    .describe("only TCP and UDP with one of these ports at either end; a range is '8000-8080'"),
  targets: targetsSchema.optional().describe('only the traffic of these processes'),
  direction: directionSchema,
  spareSsh: z
    .boolean()
    .optional()
    .describe("false to hit this host's SSH server too")
    .meta({ locksOut: false }),
};

export type TrafficSelector = z.output<z.ZodObject<typeof trafficSelector>>;
