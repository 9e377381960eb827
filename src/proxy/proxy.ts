import { aborted } from '../core/clock.ts';
import type { Context } from '../core/context.ts';
import type { Scope } from '../core/scope.ts';
import { showAddress } from '../input/addresses.ts';
import { type GrpcProxyOptions, startGrpcProxy } from './grpc/proxy.ts';
import { ActiveRule, problemLog } from './rules/active-rule.ts';
import { type RuleOrigin, showInForce } from './rules/in-force.ts';
import type { Rule } from './rules/rules.ts';
import { Budget } from './transport/budget.ts';
import { callTap } from './transport/call-relay.ts';
import type { Listening } from './transport/listener.ts';
import { type RelayOptions, startRelay } from './transport/relay.ts';

/** What passes through a proxy, and the rules that are in force on it. */
export interface Traffic<C extends Context> {
  /** What a rule's hits are counted in. */
  unit: string;
  open: RelayOptions['open'];
  openUnreached?: RelayOptions['openUnreached'];
  flush?: RelayOptions['flush'];
  add(rule: ActiveRule<C>): void;
  /** Lets go of all that the rule held. */
  remove(rule: ActiveRule<C>): void;
}

/** A protocol and its rules, checked and loaded. */
export interface Interception<C extends Context = never> {
  protocol: string;
  /** What the log and `status` call the server behind it. */
  server: string;
  /** The .proto files of a gRPC server. */
  proto?: string[];
  rules: Rule<C>[];
  /** Its own bound on memory, in place of the one that the process's proxies share. */
  maxHeld?: number;
  traffic(problem: (what: string) => void): Traffic<C>;
}

/** `details` follow its name in `status` and the trace. */
type DetailedRule<C extends Context> = Rule<C> & { details?: string };

export interface Intercepting<C extends Context = never>
  extends Pick<RelayOptions, 'open' | 'openUnreached' | 'flush' | 'problem' | 'budget'> {
  /** Puts a rule in force until `scope` is left. */
  apply(scope: Scope, rule: DetailedRule<C>, origin: RuleOrigin, duration?: number): ActiveRule<C>;
}

/** Puts the standing rules in force, until `scope` is left. */
export function intercept<C extends Context>(scope: Scope, interception: Interception<C>): Intercepting<C> {
  const problem = problemLog(scope);
  const traffic = interception.traffic(problem);
  const { unit, open, openUnreached, flush } = traffic;
  const budget = interception.maxHeld === undefined ? undefined : new Budget(interception.maxHeld);

  const apply = (
    within: Scope,
    rule: DetailedRule<C>,
    origin: RuleOrigin,
    duration?: number,
  ): ActiveRule<C> => {
    const { name, details } = rule;
    const summary = `apply ${name}${details ? ` (${details})` : ''} to the ${unit} of ${interception.server}`;
    const active = new ActiveRule(rule, within, problem);
    showInForce(
      within,
      { name, origin, id: within.runtime.journal.newId(), summary, hits: [], duration },
      () => {
        traffic.remove(active);
        if (active.hits === 0) within.log.warn(`${name} hit no ${unit}`);
        return { [unit]: active.hits };
      },
    );
    traffic.add(active);
    return active;
  };

  if (interception.rules.length > 0) scope.runtime.admit();
  for (const rule of interception.rules) {
    const standing = scope.enter('rule', (inner) => {
      apply(inner, rule, { standing: true });
      return aborted(inner.signal);
    });
    scope.background(standing);
  }
  return { open, openUnreached, flush, problem, apply, budget };
}

/** Resolves once it listens. It closes, with all its connections, when `scope` is left. */
export async function openProxy<C extends Context>(
  scope: Scope,
  interception: Interception<C>,
  { listen, upstream }: Pick<RelayOptions, 'listen' | 'upstream'>,
): Promise<Intercepting<C>> {
  const running = intercept(scope, interception);
  const relay = await listenerFor(interception.protocol)({ listen, upstream, ...running });
  scope.defer(() => relay.close());
  const address = showAddress({ ...listen, port: relay.port });
  scope.log.info(
    `listening on ${address} for ${interception.protocol}, in front of ${showAddress(upstream)}`,
  );
  return running;
}

export function listenerFor(
  protocol: string,
): (options: RelayOptions & Pick<GrpcProxyOptions, 'choose'>) => Promise<Listening> {
  if (protocol !== 'grpc') return startRelay;
  return ({ listen, upstream, open, problem, choose, budget }) =>
    startGrpcProxy({ listen, upstream, choose, warn: problem, budget, tap: callTap(open, budget) });
}
