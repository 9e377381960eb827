import * as z from 'zod';
import { duration } from '../../core/duration.ts';
import { oneOrMore, options } from '../../core/validate.ts';
import { hostSchema, portSchema } from '../addresses.ts';
import { endpointsSchema } from './spec.ts';

const text = z.string().min(1).optional();
const files = options({ ca: text, cert: text, key: text, servername: text });

/** What `faults.grpc` takes, and the `grpc` key of a file holds. */
export const parameterShape = {
  host: hostSchema.optional().describe('where the server or the proxy is; loopback by default'),
  port: portSchema.describe('its gRPC port'),
  endpoints: endpointsSchema.describe(
    'the alterations: { endpoint, error | override | delay, queryPercent, ... }',
  ),
  duration: duration.describe('how long they apply'),
  proto: oneOrMore(z.string().min(1), '.proto file').optional().describe("the services' .proto files"),
  tls: z
    .preprocess(
      (tls: boolean | z.input<typeof files>) => (tls === true ? {} : tls || undefined),
      files.optional(),
    )
    .optional()
    .describe('true, or { ca, cert, key, servername }'),
};
