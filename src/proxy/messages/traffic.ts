import { type Random, randomStream } from '../../core/random.ts';
import type { Address } from '../../input/addresses.ts';
import type { Traffic } from '../proxy.ts';
import { type Action, actsOnMessage, type NodeName, writeAction } from '../rules/actions.ts';
import type { ActiveRule } from '../rules/active-rule.ts';
import { counted, Message, type MessageSetting } from '../rules/message.ts';
import { PROXY_ENDS } from '../rules/rules.ts';
import { Ends } from './ends.ts';
import { type Envelope, type Translation, translate } from './envelope.ts';
import { Lane } from './lane.ts';
import { Network } from './network.ts';

declare module '../../core/events.ts' {
  interface Events {
    /** A proxy's rule acted. `when` and `do` are as a rules file writes them. */
    'message-fault': { when: { from: NodeName; to: NodeName; type: string }; do: unknown };
  }
}

type Active = ActiveRule<Message>;
type Binding = MessageSetting & { rule: Active };

const CHOSEN = { nodes: ['upstream' as const] };

/** A proxy's connections, as messages that are each run through the rules as they arrive. */
export function messageTraffic(translation: Translation, upstream: Address): Traffic<Message> {
  const network = new Network(PROXY_ENDS);
  const ends = new Ends(network, upstream);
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
      for (const lane of [...some]) lane.pump();
    });

  const perform = (rule: Active, action: Action, envelope: Envelope): unknown => {
    const { scope } = rule;
    if (scope.signal.aborted) return undefined;
    let result: unknown;
    if (actsOnMessage(action)) envelope.alter(action, scope.clock.now(), network.step);
    else {
      result = ends.perform(action, rule, () => envelope.onHold?.());
      wake(lanes);
    }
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

  const runRules = (envelope: Envelope, bindings: Binding[], first: number): Promise<void> | undefined => {
    for (let index = first; index < bindings.length && !envelope.dropped; index++) {
      const binding = bindings[index] as Binding;
      try {
        const result = new Message(binding, envelope).run(binding.rule.fault);
        if (!(result instanceof Promise)) continue;
        return new Promise<void>((resolve) => {
          envelope.onHold = resolve;
          result.catch(binding.rule.failed).then(() => resolve());
        }).then(() => runRules(envelope, bindings, index + 1));
      } catch (error) {
        binding.rule.failed(error);
      }
    }
    return undefined;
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
      return runRules(envelope, bindings, 0);
    };
  };

  return {
    unit: 'messages',
    open(call) {
      const number = ++opened;
      network.crashed.clear();
      const open = translate(translation, { opener: 'client', listener: 'upstream', call });
      return (wire) => {
        const lane: Lane = new Lane(wire, {
          network,
          counting,
          read: (take) => open(wire.direction, take),
          judge: judgeFor(`connection#${number}/${wire.direction}`),
          onClosed: () => lanes.delete(lane),
        });
        lanes.add(lane);
        return lane;
      };
    },
    add(rule) {
      rules = [...rules, rule];
    },
    remove(rule) {
      rules = rules.filter((other) => other !== rule);
      ends.release(rule);
      for (const lane of lanes) {
        for (const envelope of lane.held) {
          if (delayedBy.get(envelope)?.every((owner) => !rules.includes(owner)))
            Object.assign(envelope, { due: 0, dueStep: 0 });
        }
        lane.pump();
      }
    },
  };
}
