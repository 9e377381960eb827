import type * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import { options } from '../src/core/validate.ts';
import { ordering } from '../src/host/lazy-effect.ts';
import { filtering, narrowing } from '../src/host/network/narrowing.ts';

const parameters = options({
  ...narrowing,
  peers: narrowing.peers.describe('only queries to these servers, or from these clients'),
  ports: narrowing.ports.describe("the servers' ports; 53 and 853 by default"),
});

export const failDns = defineFault({
  name: 'failDns',
  summary: 'Refuse DNS queries, also those to a resolver on this host.',
  parameters,
  effect: ordering(filtering, ({ ports = [53, 853], ...rest }: z.output<typeof parameters>) => ({
    ...rest,
    ports,
    verb: 'refuse DNS queries',
    answer: 'refuse' as const,
  })),
});
