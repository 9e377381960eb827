import type { Partition } from '../cluster/shapes.ts';
import type { Fault } from '../core/context.ts';
import type { Duration } from '../core/duration.ts';
import { InputError } from '../core/errors.ts';
import { makeFault } from '../core/fault.ts';
import { exactly, validate } from '../core/validate.ts';
import { type Action, actionSchema, type NodeChoice } from './actions.ts';
import { Message } from './message.ts';

export type Behaviour = Fault<Message>;
type Nodes = NodeChoice | readonly NodeChoice[];

const behaviours = new WeakSet<object>();

export function behaviour(action: Action): Behaviour {
  const fault = makeFault<Message>({
    name: action.kind,
    body(ctx: Message) {
      if (ctx instanceof Message) return ctx.act(action);
      throw new InputError(
        `messages.${action.kind} needs a message: give it to explore, or to a proxy that reads messages`,
      );
    },
  });
  behaviours.add(fault);
  return fault;
}

export function isBehaviour(fault: object): boolean {
  return behaviours.has(fault);
}

/** From the form that a file has, so that both are checked alike. */
function written(kind: string, value?: unknown, more?: object): Behaviour {
  const form = value === undefined && !more ? kind : { [kind]: value, ...more };
  return behaviour(validate(`messages.${kind}`, actionSchema(), form));
}

export const drop = exactly('messages.drop', 0, (): Behaviour => written('drop'));

/** Those behind it on its connection wait too, unless they may `overtake`. A delay in steps is always overtaken. */
export const delay = exactly(
  'messages.delay',
  2,
  (wait: string | { steps: number }, options: { overtake?: boolean } = {}): Behaviour =>
    written('delay', wait, options),
);

export const duplicate = exactly(
  'messages.duplicate',
  1,
  (copies = 1): Behaviour => written('duplicate', copies),
);

/** `field` may be a path, such as `entries.0.term`. */
export const set = exactly(
  'messages.set',
  2,
  (field: string, value: unknown): Behaviour => written('set', { [field]: value }),
);

export const increment = exactly(
  'messages.increment',
  2,
  (field: string, by = 1): Behaviour => written('increment', { [field]: by }),
);

/** Flips one bit of the content, by default at a seeded offset. */
export const corrupt = exactly(
  'messages.corrupt',
  1,
  (offset?: number): Behaviour => written('corrupt', offset),
);

// Without nodes, these take the generator's, or else the message's sender.

export const crash = exactly('messages.crash', 1, (nodes?: Nodes): Behaviour => written('crash', nodes));

/** Starts a crashed node again. One that is running is crashed first. */
export const restart = exactly(
  'messages.restart',
  1,
  (nodes?: Nodes): Behaviour => written('restart', nodes),
);

/** Until the next heal, or for `duration`. */
export const pause = exactly(
  'messages.pause',
  2,
  (nodes?: Nodes, duration?: Duration): Behaviour => written('pause', nodes, { duration }),
);

export const isolate = exactly(
  'messages.isolate',
  1,
  (nodes?: Nodes): Behaviour => written('isolate', nodes),
);

/** Groups that do not hear each other, or for each node those that it does not hear. */
export const partition = exactly(
  'messages.partition',
  1,
  (sides?: readonly (readonly NodeChoice[])[] | Partition): Behaviour => written('partition', sides),
);

/** Ends every partition and pause, and starts every crashed node. */
export const heal = exactly('messages.heal', 0, (): Behaviour => written('heal'));
