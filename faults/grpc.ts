import * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import type { Effect } from '../src/core/effect.ts';
import { options } from '../src/core/validate.ts';
import type { Notes, State } from '../src/grpc/injector.ts';
import { parameterShape } from '../src/grpc/parameters.ts';

const parameters = options({
  ...parameterShape(),
  token: z.string().optional().describe("the listener's; by default GREMLINS_TOKEN, or the state folder's"),
});

const injector = () => import('../src/grpc/injector.ts');

const effect: Effect<z.output<typeof parameters>, State, Notes> = {
  kind: 'grpc',
  namespaces: ['net'],
  // The server may be on another machine, with a listener that has no lease.
  survivesReboot: true,
  prepare: async (given, ctx) => (await injector()).prepare(given, ctx),
  apply: async (state, ctx) => (await injector()).apply(state, ctx),
  verify: async (state, ctx) => (await injector()).verify(state, ctx),
  watch: async (state, ctx) => (await injector()).watch(state, ctx),
  revert: async (state, ctx) => (await injector()).revert(state, ctx),
};

export const grpc = defineFault({
  name: 'grpc',
  summary: "Make a gRPC server's endpoints answer with errors, other replies or delays.",
  parameters,
  secrets: ['token'],
  effect,
});
