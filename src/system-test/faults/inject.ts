import { poll } from '../../core/clock.ts';
import type { Context, Fault } from '../../core/context.ts';
import { makeFault } from '../../core/faults/fault.ts';
import type { Scope } from '../../core/scope.ts';
import { show } from '../../core/validate.ts';
import { crashHandler, withTimeout } from '../../run/containment.ts';
import type { Test, TestNode } from '../definition.ts';
import type { Testbed } from '../testbed/testbed.ts';
import { INJECTION, type Injection, underLeader } from './injection.ts';
import { describeInjection } from './words.ts';

/** Seconds that the test's function has for one answer, and that a fault which is aimed at the leader waits for one. */
const LEADER_TIMEOUT = 2;
const LEADER_WAIT = 5;

/** The name of the node that the test says leads now. */
export async function askLeader({ leader }: Test, nodes: TestNode[]): Promise<string | undefined> {
  const found = await crashHandler.run(
    () => {},
    async () => leader?.(nodes),
  );
  const given = typeof found === 'string' ? found : found?.name;
  const node = nodes.find(({ name, address }) => name === given || address === given);
  if (found && !node) throw new Error(`expected a node, its name or its address, got ${show(found)}`);
  return node?.name;
}

/** The same under faults, where no answer is to be expected now and then. */
export function findLeader(test: Test, { nodes }: Testbed): Promise<string | undefined> {
  return withTimeout(LEADER_TIMEOUT, '', () => askLeader(test, nodes)).catch(() => undefined);
}

/** The injection under the present leader. One that was aimed at a leader waits for there to be one. */
export async function aim(scope: Scope, test: Test, testbed: Testbed, drawn: Injection): Promise<Injection> {
  const wait = drawn.leader === undefined || !test.leader ? 0 : LEADER_WAIT;
  return underLeader(drawn, await poll(() => findLeader(test, testbed), wait, scope.signal));
}

/** The fault that carries it out, and that the trace records. */
export function recorded(testbed: Testbed, injection: Injection, work?: Fault | string): Fault {
  return makeFault({
    name: injection.own?.name ?? injection.kind,
    builtin: { name: INJECTION, parameters: injection },
    body({ scope }: Context) {
      scope.log.info(describeInjection(injection));
      return testbed.inject(scope, injection, work);
    },
  });
}
