import * as z from 'zod';
import { aborted, poll } from '../core/clock.ts';
import type { Context, Fault, Trigger } from '../core/context.ts';
import {
  type Duration,
  drawFrom,
  duration as durationSchema,
  formatRange,
  rangeOf,
} from '../core/duration.ts';
import { InputError, SkipError } from '../core/errors.ts';
import { faultSchema, makeFault, nameOf } from '../core/faults/fault.ts';
import { remember } from '../core/faults/recall.ts';
import { makeTrigger } from '../core/faults/trigger.ts';
import { options as optionsOf, refuseExtra, validate } from '../core/validate.ts';
import { readSource } from '../input/read.ts';
import type { TranslatorOptions } from '../proxy/protocols/index.ts';
import type { Intercepting } from '../proxy/proxy.ts';
import { recordProxy } from '../proxy/rules/in-force.ts';
import type { Message } from '../proxy/rules/message.ts';
import type { RuleInput } from '../proxy/rules/rules.ts';
import { type ProxyRequest, prepareProxy } from '../proxy/serve.ts';
import type { TcpConnection } from '../proxy/tcp/faults.ts';

interface ProxyOptions<C extends Context> extends Omit<ProxyRequest, 'rules'> {
  /** A file. */
  rules?: string;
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

/** Starts a proxy, until the scope is left. A replay gives it the `recorded` text of its rules file. */
export type OpenProxy = (scope: Context['scope'], recorded?: string) => Promise<void>;

/** How long a fault waits for a proxy that is still starting, in seconds. */
const STARTING = 10;

/**
 * Stands between clients and a server, and runs each message, or each TCP connection, through the rules.
 * @example triggers.Proxy({ protocol: 'tcp', listen: 6380, upstream: 6379, faults: [tcp.latency('50ms')] })
 */
function proxy(options: ProxyOptions<TcpConnection> & { protocol: 'tcp' }): ProxyTrigger<TcpConnection>;
function proxy(options: ProxyOptions<Message>): ProxyTrigger<Message>;
function proxy(options: ProxyOptions<never>, ...extra: never[]): ProxyTrigger<never> {
  refuseExtra('triggers.Proxy', extra, 'Rules go under faults');
  const needed = z.custom((value) => value !== undefined, 'expected a value');
  const later = ['rules', 'proto', 'faults', 'typeField', 'prefix', 'maxMessage'].map((key) => [
    key,
    z.unknown().optional(),
  ]);
  const shape = { protocol: needed, listen: needed, upstream: needed, ...Object.fromEntries(later) };
  validate('triggers.Proxy', optionsOf(shape), options);
  const { protocol, listen, upstream, rules, proto, ...inline } = options;
  if (rules && Object.keys(inline).length > 0)
    throw new InputError(
      `triggers.Proxy: with rules, ${Object.keys(inline).join(' and ')} must be in that file`,
    );
  const prepare = async (recorded?: string) => {
    const source = rules === undefined ? undefined : readSource(rules, recorded);
    return {
      text: source?.text,
      start: await prepareProxy({ protocol, listen, upstream, rules: source, proto }, inline),
    };
  };
  let running: Intercepting | undefined;
  const open: OpenProxy = async (scope, recorded) => {
    const { start, text } = await prepare(recorded);
    recordProxy(scope, { listen: `${listen}`, recall: key, rules: text });
    running = await start(scope);
    scope.defer(() => {
      running = undefined;
    });
  };
  const key = remember(`proxy ${listen}`, open);

  const trigger = makeTrigger({
    name: 'Proxy',
    inPath: true,
    parts: (inline.faults ?? []).flatMap?.((fault) => (typeof fault === 'function' ? { fault } : [])),
    plan: () => prepare().then(() => [`listen on ${listen}, in front of ${upstream}`]),
    async body({ scope, signal }) {
      await open(scope);
      await aborted(signal);
    },
  });

  const inject = (
    fault: Fault<never>,
    duration: Duration,
    ...more: never[]
  ): ((ctx?: Context) => unknown) => {
    refuseExtra('inject', more);
    const schema = z.object({ rule: faultSchema, duration: rangeOf(durationSchema) });
    const range = validate('inject', schema, { rule: fault, duration }).duration;
    const injected = makeFault({
      name: nameOf(fault),
      plan: () => [`apply ${nameOf(fault)} on ${listen} for ${formatRange(range)}`],
      async body({ scope }: Context) {
        scope.runtime.admit();
        const started = await poll(() => running, STARTING, scope.signal);
        if (!started) throw new SkipError(`the proxy on ${listen} is not running. Put it in the profile too`);
        const seconds = drawFrom(range, scope);
        started.apply(scope, { name: nameOf(fault), fault }, { recall }, seconds);
        scope.tookHold();
        await scope.sleep(seconds);
      },
    });
    const recall = remember(`rule ${listen} ${nameOf(fault)}`, injected);
    return injected;
  };
  return Object.assign(trigger, { inject });
}

export { proxy as Proxy };
