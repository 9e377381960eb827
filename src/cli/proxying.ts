import { aborted } from '../core/clock.ts';
import { period } from '../core/duration.ts';
import { InputError } from '../core/errors.ts';
import { validate } from '../core/validate.ts';
import { foreground } from './foreground.ts';
import type { ProxyOptions } from './proxy.ts';
import { runSession } from './session.ts';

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
  const start = isGrpc
    ? await (await import('./grpc-proxy.ts')).prepareGrpcProxy(options)
    : await (await import('../intercept/serve.ts')).prepareProxy(options);
  return runSession({ ...options, limit, daemon: !command }, async (root) => {
    await start(root);
    await (command ? root.enter('command', command) : aborted(root.signal));
  });
}
