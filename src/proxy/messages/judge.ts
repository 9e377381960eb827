import type { Fault } from '../../core/context.ts';
import { holds } from '../../core/faults/conditions.ts';
import { sequence } from '../../core/faults/metafaults.ts';
import type { ActiveRule } from '../rules/active-rule.ts';
import { behaviour } from '../rules/behaviours.ts';
import { Message, type MessageSetting, take } from '../rules/message.ts';
import type { Envelope } from './envelope.ts';

/** A rule, as one direction of one connection runs it. */
export type Binding = MessageSetting & { rule: ActiveRule<Message> };

/** The rule that a message last had to wait for. */
export const waitingFor = new WeakMap<Envelope, ActiveRule<Message>>();

/** Runs a message through the rules in their order. Gives a promise if it has to wait. */
export function runRules(envelope: Envelope, bindings: Binding[], first = 0): Promise<void> | undefined {
  /** Rules whose conditions fail, as most do, share one. */
  let spare: Message | undefined;
  for (let index = first; index < bindings.length && !envelope.fate.isLost; index++) {
    const binding = bindings[index] as Binding;
    const { rule } = binding;
    const message = spare ? spare.under(binding) : new Message(binding, envelope);
    const fault = faultFor(message, rule);
    spare = fault ? undefined : message;
    const running = fault && run(fault, message, rule);
    if (running) return runAfter(running, envelope, bindings, index);
    if (fault || message.isTaken) noteTurn(message, rule);
  }
  return undefined;
}

/** A rule that took a request has had its turn on that exchange, but for what only the reply can be given. */
function faultFor(message: Message, rule: ActiveRule<Message>): Fault<Message> | undefined {
  const { exchange, direction, frame } = message.envelope;
  const left = direction === 'downstream' ? exchange?.taken?.get(rule) : undefined;
  if (left) return left.length > 0 ? sequence(...left.map(behaviour)) : undefined;
  const { guarded } = rule;
  // On a message that is still arriving, a condition may have to wait.
  if (!guarded || frame.state === 'arriving') return rule.fault;
  try {
    return holds(guarded.condition, message) ? guarded.fault : undefined;
  } catch (error) {
    rule.failed(error);
    return undefined;
  }
}

function run(fault: Fault<Message>, message: Message, rule: ActiveRule<Message>): Promise<void> | undefined {
  const { envelope } = message;
  let result: unknown;
  try {
    result = message.run(fault);
  } catch (error) {
    rule.failed(error);
  }
  // A function may not have returned the promise of a behaviour that waits for the rest.
  const arrival = envelope.frame.state === 'arriving' ? envelope.arrival : undefined;
  return result instanceof Promise || arrival ? waitFor([result, arrival], message, rule) : undefined;
}

async function waitFor(work: unknown[], message: Message, rule: ActiveRule<Message>): Promise<void> {
  waitingFor.set(message.envelope, rule);
  await new Promise((resolve) => {
    message.envelope.onHold = () => resolve(undefined);
    Promise.all(work).catch(rule.failed).then(resolve);
  });
  noteTurn(message, rule);
}

/** By itself, as a closure in the loop would cost each of its turns a context. */
function runAfter(
  running: Promise<void>,
  envelope: Envelope,
  bindings: Binding[],
  index: number,
): Promise<void> {
  return running.then(() => runRules(envelope, bindings, index + 1));
}

function noteTurn({ envelope: { exchange, direction }, isTaken }: Message, rule: ActiveRule<Message>): void {
  if (!exchange || direction === 'downstream') return;
  if (isTaken) take(exchange, rule);
  else exchange.taken?.delete(rule);
}
