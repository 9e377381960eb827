import { type Random, randomStream } from '../../core/random.ts';
import type { Address } from '../../input/addresses.ts';
import type { Traffic } from '../proxy.ts';
import {
  type Action,
  actsOnMessage,
  type MessageAction,
  type NodeName,
  writeAction,
} from '../rules/actions.ts';
import type { ActiveRule } from '../rules/active-rule.ts';
import { mayRespond } from '../rules/behaviours.ts';
import { counted, Message, take } from '../rules/message.ts';
import type { Tap, Wire } from '../transport/relay.ts';
import { alter } from './alter.ts';
import { Ends } from './ends.ts';
import type { Envelope } from './envelope.ts';
import { type Binding, runRules, waitingFor } from './judge.ts';
import { Lane } from './lane.ts';
import { Network, PROXY_ENDS } from './network.ts';
import { Rounds } from './rounds.ts';
import { type Translation, translate } from './translate.ts';

declare module '../../core/events.ts' {
  interface Events {
    /** A proxy's rule acted. `when` and `do` are as a rules file writes them. */
    'message-fault': { when: { from: NodeName; to: NodeName; type: string }; do: unknown };
  }
}

type Active = ActiveRule<Message>;

const CHOSEN = { nodes: ['upstream' as const] };

/** A proxy's connections, as messages that are each run through the rules as they arrive. */
export function messageTraffic(translation: Translation, upstream: Address): Traffic<Message> {
  const network = new Network(PROXY_ENDS);
  const ends = new Ends(network, upstream);
  const rounds = new Rounds();
  const lanes = new Set<Lane>();
  const counting = new Set<Lane>();
  const delayedBy = new WeakMap<Envelope, Active[]>();
  let rules: Active[] = [];
  let opened = 0;
  let waking = false;

  // Later, as a lane may be in the middle of a chunk.
  const wake = (some: Set<Lane>): void =>
    queueMicrotask(() => {
      waking = false;
      for (const lane of [...some]) lane.proceed();
    });

  /** What a rule cannot do to a request, such as set its status, it does to the response. */
  const passOver = (rule: Active, action: MessageAction, { exchange, direction }: Envelope): void => {
    if (exchange && direction === 'upstream') take(exchange, rule).push(action);
  };

  const perform = (rule: Active, action: Action, envelope: Envelope): unknown => {
    const { scope } = rule;
    if (scope.signal.aborted) return undefined;
    let result: unknown;
    if (!actsOnMessage(action)) {
      result = ends.perform(action, rule, () => envelope.onHold?.());
      wake(lanes);
    } else if (!alter(envelope, action, scope.clock.now(), network.step))
      return passOver(rule, action, envelope);
    if (action.kind === 'delay') delayedBy.set(envelope, [...(delayedBy.get(envelope) ?? []), rule]);
    const { from, to, type } = envelope;
    rule.hits++;
    scope.record({
      type: 'message-fault',
      when: { from, to, type: type.slice(0, 200) },
      do: writeAction(action),
    });
    return result;
  };

  /** Each direction of each connection draws from its own stream, so that their timing changes no decision. */
  const bind = (rule: Active, lane: string): Binding => {
    const { scope, onHost } = rule;
    let random: Random | undefined;
    return {
      rule,
      scope,
      network,
      onHost,
      chosen: CHOSEN,
      random: () => (random ??= randomStream(scope.runtime.seed, `${scope.path}/${lane}`)),
      perform: (action, envelope) => perform(rule, action, envelope as Envelope),
    };
  };

  const judgeFor = (lane: string): ((envelope: Envelope) => Promise<void> | undefined) => {
    let bound: Active[] = [];
    let bindings: Binding[] = [];
    return (envelope) => {
      if (bound !== rules) {
        bindings = rules.map((rule) => bindings.find((old) => old.rule === rule) ?? bind(rule, lane));
        bound = rules;
      }
      network.step++;
      if (counting.size > 0 && !waking) {
        waking = true;
        wake(counting);
      }
      if (counted.size > 0 && bindings[0]) new Message(bindings[0], envelope).count();
      return runRules(envelope, bindings);
    };
  };

  const open = (call?: { path: string }, redial?: () => void): ((wire: Wire) => Tap) => {
    const number = ++opened;
    if (!redial) network.crashed.clear();
    const read = translate(translation, { opener: 'client', listener: 'upstream', call });
    return (wire) => {
      const lane: Lane = new Lane(wire, {
        network,
        rounds,
        isCall: call !== undefined,
        counting,
        read: (outlet) => read(wire.direction, outlet),
        hasRules: () => rules.length > 0,
        judge: judgeFor(`connection#${number}/${wire.direction}`),
        redial: wire.direction === 'upstream' ? redial : undefined,
        onClosed: () => lanes.delete(lane),
      });
      lanes.add(lane);
      return lane;
    };
  };

  return {
    unit: 'messages',
    open,
    // A rule may answer for a service that is down.
    openUnreached: (redial) =>
      rules.some(({ fault }) => mayRespond(fault)) ? open(undefined, redial) : undefined,
    flush: () => rounds.flush(),
    add(rule) {
      rounds.flush();
      rules = [...rules, rule];
    },
    remove(rule) {
      rounds.flush();
      rules = rules.filter((other) => other !== rule);
      ends.release(rule);
      for (const lane of lanes) {
        for (const envelope of lane.held) {
          if (delayedBy.get(envelope)?.every((owner) => !rules.includes(owner)))
            envelope.mark({ due: 0, dueStep: 0 });
        }
        if (lane.awaited && waitingFor.get(lane.awaited) === rule && lane.awaited.frame.state === 'arriving')
          lane.awaited.codec.framer.release();
        lane.proceed();
      }
    },
  };
}
