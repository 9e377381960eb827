import { aborted } from '../core/clock.ts';
import { InputError } from '../core/errors.ts';
import type { Scope } from '../core/scope.ts';
import { readSource } from '../input/read.ts';
import { foreground } from '../run/commands/foreground.ts';
import type { Operator, Result } from '../run/operator.ts';
import { limitOf, type SessionOptions } from '../run/options.ts';
import { runSummarized } from '../run/summary.ts';
import { prepareGrpcProxy } from './grpc/serve.ts';
import { recordProxy } from './rules/in-force.ts';
import { prepareProxy } from './serve.ts';

export interface ProxyOptions extends SessionOptions, GrpcOptions {
  protocol: string;
  listen: string;
  upstream: string;
  rules?: string;
  proto?: string[];
  for?: string;
}

interface GrpcOptions {
  allowUnauthenticated?: string;
  maxDuration?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsCa?: string;
  upstreamTls?: boolean;
  upstreamCa?: string;
  upstreamCert?: string;
  upstreamKey?: string;
  upstreamServername?: string;
}

const OF_THE_RUN = ['for', 'seed', 'trace', 'check', 'reset', 'checkTimeout', 'junit', 'logFormat'];

export async function runProxy(
  options: ProxyOptions,
  operator: Operator,
  trailing?: string[],
): Promise<Result> {
  const limit = limitOf(options);
  if (limit && trailing)
    throw new InputError('the proxy stops when the command after -- ends, so it takes no --for beside it');
  const command = trailing && foreground(trailing);
  const start = await prepareCommandProxy(options, operator);
  return runSummarized(
    { ...options, limit, trailing, daemon: !command, passive: true },
    operator,
    async (root) => {
      await start(root);
      await (command ? root.enter('command', command) : aborted(root.signal));
    },
  );
}

/** Checks and loads all that the proxy needs. A replay gives it the `recorded` text of its rules file. */
export async function prepareCommandProxy(
  options: ProxyOptions,
  operator: Operator,
  recorded?: string,
): Promise<(scope: Scope) => Promise<unknown>> {
  const rules = options.rules === undefined ? undefined : readSource(options.rules, recorded);
  const start =
    options.protocol.toLowerCase() === 'grpc'
      ? await prepareGrpcProxy(options, operator, rules)
      : await prepareProxy({ ...options, rules });
  const own = Object.entries(options).filter(([key]) => !OF_THE_RUN.includes(key));
  return (scope) => {
    recordProxy(scope, { listen: options.listen, options: Object.fromEntries(own), rules: rules?.text });
    return start(scope);
  };
}
