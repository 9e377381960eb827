import * as z from 'zod';
import { duration } from '../core/duration.ts';
import { oneOrMore, options, wholeNumber } from '../core/validate.ts';
import { hostSchema } from '../host/network/addresses.ts';
import { endpointsSchema } from './spec.ts';

/** What `faults.grpc` takes, and the `grpc` key of a file holds. */
export function parameterShape() {
  const text = z.string().min(1).optional();
  const files = () => options({ ca: text, cert: text, key: text, servername: text });
  return {
    host: hostSchema.optional().describe('where the server or the proxy is; loopback by default'),
    port: wholeNumber('a port', 1, 65_535).describe('its gRPC port'),
    endpoints: z
      .lazy(endpointsSchema)
      .describe('the alterations: { endpoint, error | override | delay, queryPercent, ... }'),
    duration: duration.describe('how long they apply'),
    proto: oneOrMore(z.string().min(1), '.proto file').optional().describe("the services' .proto files"),
    tls: z
      .lazy(() =>
        z.preprocess(
          (tls: boolean | z.input<ReturnType<typeof files>>) => (tls === true ? {} : tls || undefined),
          files().optional(),
        ),
      )
      .optional()
      .describe('true, or { ca, cert, key, servername }'),
  };
}
