import * as z from 'zod';
import { aborted, poll } from '../core/clock.ts';
import type { Context, Fault, Trigger } from '../core/context.ts';
import { type Duration, duration as durationSchema, formatDuration } from '../core/duration.ts';
import { InputError, SkipError } from '../core/errors.ts';
import { faultSchema, makeFault, nameOf } from '../core/fault.ts';
import { makeTrigger } from '../core/trigger.ts';
import { validate } from '../core/validate.ts';
import type { Message } from '../intercept/message.ts';
import type { Intercepting } from '../intercept/proxy.ts';
import type { RuleInput } from '../intercept/rules.ts';
import type { ProxyRequest } from '../intercept/serve.ts';
import type { TcpConnection } from '../intercept/tcp/connection.ts';
import type { TranslatorOptions } from '../intercept/translators/index.ts';

interface ProxyOptions<C extends Context> extends ProxyRequest {
  /** In force for as long as the proxy runs. `rules` names a file of them instead. */
  faults?: readonly (Fault<C> | RuleInput)[];
  typeField?: string;
  prefix?: Partial<TranslatorOptions['prefix']>;
  maxMessage?: number | string;
}

interface ProxyTrigger<C extends Context> extends Trigger {
  /** A fault for any trigger, which puts a rule in force on this proxy for a time, on open connections too. */
  inject(rule: Fault<C>, duration: Duration): (ctx?: Context) => unknown;
}

/** How long a fault waits for a proxy that is still starting, in seconds. */
const STARTING = 10;

/** Stands between clients and a server, and runs each message, or each TCP connection, through the rules. */
function proxy(options: ProxyOptions<TcpConnection> & { protocol: 'tcp' }): ProxyTrigger<TcpConnection>;
function proxy(options: ProxyOptions<Message>): ProxyTrigger<Message>;
function proxy(options: ProxyOptions<never>): ProxyTrigger<never> {
  const needed = z.custom((value) => value !== undefined, 'expected a value');
  validate('triggers.Proxy', z.object({ protocol: needed, listen: needed, upstream: needed }), options);
  const { protocol, listen, upstream, rules, proto, ...inline } = options;
  if (rules && Object.keys(inline).length > 0)
    throw new InputError(
      `triggers.Proxy: with rules, ${Object.keys(inline).join(' and ')} must be in that file`,
    );
  const prepare = async (): Promise<(scope: Context['scope']) => Promise<Intercepting>> => {
    const { prepareProxy } = await import('../intercept/serve.ts');
    return prepareProxy({ protocol, listen, upstream, rules, proto }, inline);
  };
  let running: Intercepting | undefined;

  const trigger = makeTrigger({
    name: 'Proxy',
    parts: (inline.faults ?? []).flatMap?.((fault) => (typeof fault === 'function' ? { fault } : [])),
    plan: () => prepare().then(() => [`listen on ${listen}, in front of ${upstream}`]),
    async body({ scope, signal }) {
      running = await (await prepare())(scope);
      await aborted(signal);
      running = undefined;
    },
  });

  const inject = (fault: Fault<never>, duration: Duration): ((ctx?: Context) => unknown) => {
    const schema = z.object({ rule: faultSchema, duration: durationSchema });
    const seconds = validate('inject', schema, { rule: fault, duration }).duration;
    return makeFault({
      name: nameOf(fault),
      plan: () => [`apply ${nameOf(fault)} on ${listen} for ${formatDuration(seconds)}`],
      async body({ scope }: Context) {
        scope.runtime.admit();
        const started = await poll(() => running, STARTING, scope.signal);
        if (!started) throw new SkipError(`the proxy on ${listen} is not running. Put it in the profile too`);
        started.apply(scope, { name: nameOf(fault), fault }, seconds);
        scope.tookHold();
        await scope.sleep(seconds);
      },
    });
  };
  return Object.assign(trigger, { inject });
}

export { proxy as Proxy };
