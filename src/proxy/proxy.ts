import { aborted } from '../core/clock.ts';
import type { Context } from '../core/context.ts';
import type { Scope } from '../core/scope.ts';
import { type Address, showAddress } from '../input/addresses.ts';
import { ActiveRule, problemLog } from './rules/active-rule.ts';
import { type RuleOrigin, showInForce } from './rules/in-force.ts';
import type { Rule } from './rules/rules.ts';
import { startCallRelay } from './transport/call-relay.ts';
import { type RelayOptions, startRelay } from './transport/relay.ts';

/** What passes through a proxy, and the rules that are in force on it. */
export interface Traffic<C extends Context> {
  /** What a rule's hits are counted in. */
  unit: string;
  open: RelayOptions['open'];
  add(rule: ActiveRule<C>): void;
  /** Lets go of all that the rule held. */
  remove(rule: ActiveRule<C>): void;
}

/** A protocol and its rules, checked and loaded. */
export interface Interception<C extends Context = never> {
  protocol: string;
  upstream: Address;
  rules: Rule<C>[];
  traffic(problem: (what: string) => void): Traffic<C>;
}

export interface Intercepting<C extends Context = never> {
  open: RelayOptions['open'];
  problem(what: string): void;
  /** Puts a rule in force until `scope` is left. */
  apply(scope: Scope, rule: Rule<C>, origin: RuleOrigin, duration?: number): void;
}

/** Puts the standing rules in force, until `scope` is left. */
export function intercept<C extends Context>(scope: Scope, interception: Interception<C>): Intercepting<C> {
  const problem = problemLog(scope);
  const traffic = interception.traffic(problem);
  const { unit } = traffic;

  const apply = (within: Scope, rule: Rule<C>, origin: RuleOrigin, duration?: number): void => {
    const { name } = rule;
    const summary = `apply ${name} to the ${unit} of ${showAddress(interception.upstream)}`;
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
  };

  if (interception.rules.length > 0) scope.runtime.admit();
  for (const rule of interception.rules) {
    const standing = scope.enter('rule', (inner) => {
      apply(inner, rule, { standing: true });
      return aborted(inner.signal);
    });
    scope.background(standing);
  }
  return { open: traffic.open, problem, apply };
}

/** Resolves once it listens. It closes, with all its connections, when `scope` is left. */
export async function startProxy<C extends Context>(
  scope: Scope,
  interception: Interception<C>,
  listen: Address,
): Promise<Intercepting<C>> {
  const { upstream } = interception;
  const start = interception.protocol === 'grpc' ? startCallRelay : startRelay;
  const running = intercept(scope, interception);
  const relay = await start({ listen, upstream, open: running.open, problem: running.problem });
  scope.defer(() => relay.close());
  const address = showAddress({ ...listen, port: relay.port });
  scope.log.info(
    `listening on ${address} for ${interception.protocol}, in front of ${showAddress(upstream)}`,
  );
  return running;
}
