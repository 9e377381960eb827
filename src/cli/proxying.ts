import { readSource } from '../config/read.ts';
import { aborted } from '../core/clock.ts';
import { period } from '../core/duration.ts';
import { InputError } from '../core/errors.ts';
import type { Scope } from '../core/scope.ts';
import { validate } from '../core/validate.ts';
import { recordProxy } from '../intercept/standing.ts';
import { foreground } from './foreground.ts';
import type { ProxyOptions } from './proxy.ts';
import { runSession } from './session.ts';

const OF_THE_RUN = ['for', 'seed', 'trace', 'check', 'reset', 'checkTimeout', 'junit', 'logFormat'];

/** Runs `gremlins proxy`, and returns its exit status. `grpcOption` is one that was given and only gRPC takes. */
export async function proxy(
  options: ProxyOptions,
  trailing?: string[],
  grpcOption?: string,
): Promise<number> {
  const isGrpc = options.protocol.toLowerCase() === 'grpc';
  if (grpcOption && !isGrpc) throw new InputError(`${grpcOption} goes only with --protocol grpc`);
  const limit = validate('--for', period.optional(), options.for);
  if (limit && trailing)
    throw new InputError('the proxy stops when the command after -- ends, so it takes no --for beside it');
  const command = trailing && foreground(trailing);
  const start = await prepareCommandProxy(options);
  return runSession({ ...options, limit, trailing, daemon: !command, passive: true }, async (root) => {
    await start(root);
    await (command ? root.enter('command', command) : aborted(root.signal));
  });
}

/** Checks and loads all that the proxy needs. A replay gives it the `recorded` text of its rules file. */
export async function prepareCommandProxy(
  options: ProxyOptions,
  recorded?: string,
): Promise<(scope: Scope) => Promise<unknown>> {
  const rules = options.rules === undefined ? undefined : readSource(options.rules, recorded);
  const start =
    options.protocol.toLowerCase() === 'grpc'
      ? await (await import('./grpc-proxy.ts')).prepareGrpcProxy(options, rules)
      : await (await import('../intercept/serve.ts')).prepareProxy({ ...options, rules });
  const own = Object.entries(options).filter(([key]) => !OF_THE_RUN.includes(key));
  return (scope) => {
    recordProxy(scope, { listen: options.listen, options: Object.fromEntries(own), rules: rules?.text });
    return start(scope);
  };
}
