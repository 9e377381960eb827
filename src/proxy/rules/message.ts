import type { Condition, Fault, RunOptions } from '../../core/context.ts';
import { InputError } from '../../core/errors.ts';
import { holds } from '../../core/faults/conditions.ts';
import type { Random } from '../../core/random.ts';
import type { Partition } from '../../nodes/shapes.ts';
import { contentSize } from '../messages/alter.ts';
import type { Envelope } from '../messages/envelope.ts';
import type { Network } from '../messages/network.ts';
import { ARRIVING } from '../protocols/frame.ts';
import type { Direction, Exchange } from '../protocols/translator.ts';
import { type Action, actsOnMessage, type MessageAction, type NodeChoice, type NodeName } from './actions.ts';
import { LightContext, type Setting } from './light-context.ts';

/** What a generator chose for one of the faults that it made. */
export interface Chosen {
  nodes?: NodeName[];
  sides?: NodeChoice[][] | Partition;
}

export interface MessageSetting extends Setting {
  readonly network: Network;
  readonly chosen?: Chosen;
  /** Is given actions whose nodes and offsets have been settled. */
  perform(action: Action, envelope: Envelope | undefined): unknown;
}

/** Thrown where a fault that was tried on a bare step asks about a message. It is then tried on each message. */
export const NEEDS_MESSAGE = new Error('this step has no message');

/** The conditions that some `nth` speaks of. Counting as messages arrive leaves preconditions nothing to change. */
export const counted = new Set<Condition<Message>>();

/** Notes that a rule or condition has had its turn on this exchange. Gives the behaviours that await the reply. */
export function take(exchange: Exchange, taker: object): MessageAction[] {
  exchange.taken ??= new Map();
  if (!exchange.taken.has(taker)) exchange.taken.set(taker, []);
  return exchange.taken.get(taker) as MessageAction[];
}

/** What a message fault is given. Under `explore`, one that asks nothing of a message is given a bare step. */
export class Message extends LightContext<MessageSetting> {
  readonly #envelope: Envelope | undefined;
  #hasRead = false;
  /** Whether the rule has looked at the fields and then acted, or left that to chance. */
  isTaken = false;

  constructor(setting: MessageSetting, envelope: Envelope | undefined) {
    super(setting);
    this.#envelope = envelope;
  }

  /** Itself, made new for another rule. Only for one that no fault has been given. */
  under(setting: MessageSetting): this {
    this.setting = setting;
    this.#hasRead = this.isTaken = false;
    return this;
  }

  get envelope(): Envelope {
    if (!this.#envelope) throw NEEDS_MESSAGE;
    return this.#envelope;
  }

  get from(): NodeName {
    return this.envelope.from;
  }

  get to(): NodeName {
    return this.envelope.to;
  }

  get direction(): Direction {
    return this.envelope.direction;
  }

  get type(): string {
    return this.envelope.type;
  }

  /** For reading. To change one, run `messages.set`. */
  // biome-ignore lint/suspicious/noExplicitAny: their shape is the user's protocol's
  get fields(): Readonly<Record<string, any>> {
    this.#hasRead = true;
    return (this.envelope.fields ?? {}) as Record<string, unknown>;
  }

  override get random(): Random {
    this.isTaken ||= this.#hasRead;
    return super.random;
  }

  /** Parses no more of the fields than `reader` asks for. */
  read(reader: (fields: unknown) => unknown): unknown {
    this.#hasRead = true;
    return this.envelope.read(reader);
  }

  /** A fault that asks for more of the message than has arrived is run again when that is there. */
  override run(fault: Fault<this>, options?: RunOptions): unknown {
    const envelope = this.#envelope;
    if (envelope?.frame.state !== 'arriving') return super.run(fault, options);
    const again = async (error: unknown): Promise<unknown> => {
      if (error !== ARRIVING) throw error;
      await envelope.awaitRest();
      this.count();
      return this.run(fault, options);
    };
    try {
      const result = super.run(fault, options);
      return result instanceof Promise ? result.catch(again) : result;
    } catch (error) {
      if (error !== ARRIVING) throw error;
      return again(error);
    }
  }

  get step(): number {
    return this.setting.network.step;
  }

  /** Whether the node is neither crashed nor paused. */
  isUp(node: NodeChoice): boolean {
    return this.setting.network.isUp(this.#named(node));
  }

  /** Whether the two ends hear each other. */
  get inOnePartition(): boolean {
    const { network } = this.setting;
    return network.delivers(this.from, this.to) && network.delivers(this.to, this.from);
  }

  /** Numbers a message that has just arrived. */
  count(): void {
    const { matches } = this.setting.network;
    const { exchange, direction } = this.envelope;
    const hasRead = this.#hasRead;
    for (const condition of counted) {
      if (this.envelope.ordinals?.has(condition) || exchange?.taken?.has(condition)) continue;
      this.#hasRead = false;
      try {
        if (!holds(condition, this)) continue;
      } catch {
        // It may be written for another proxy's messages. If not, it throws again when its rule is run.
        continue;
      }
      const ordinal = (matches.get(condition) ?? 0) + 1;
      matches.set(condition, ordinal);
      this.envelope.ordinals = (this.envelope.ordinals ?? new Map()).set(condition, ordinal);
      if (exchange && direction === 'upstream' && this.#hasRead) take(exchange, condition);
    }
    this.#hasRead = hasRead;
  }

  act(action: Action): unknown {
    const envelope = actsOnMessage(action) ? this.envelope : this.#envelope;
    this.isTaken ||= this.#hasRead;
    return this.setting.perform(this.#settle(action), envelope);
  }

  override tookHold(): void {
    this.isTaken ||= this.#hasRead;
    this.#envelope?.onHold?.();
  }

  #settle(action: Action): Action {
    const { chosen } = this.setting;
    switch (action.kind) {
      case 'corrupt': {
        const size = contentSize(this.envelope);
        return size > 0 ? { ...action, offset: action.offset ?? this.random.integer(0, size - 1) } : action;
      }
      case 'crash':
      case 'restart':
      case 'pause':
      case 'isolate':
        return {
          ...action,
          nodes: (action.nodes ?? chosen?.nodes ?? ['from']).map((node) => this.#known(node)),
        };
      case 'partition': {
        const sides = action.sides ?? chosen?.sides ?? [['from'], ['to']];
        return {
          ...action,
          sides: Array.isArray(sides) ? sides.map((side) => side.map((node) => this.#known(node))) : sides,
        };
      }
      default:
        return action;
    }
  }

  #named(node: NodeChoice): NodeName {
    return node === 'from' || node === 'to' ? this[node] : node;
  }

  #known(choice: NodeChoice): NodeName {
    const node = this.#named(choice);
    const { nodes } = this.setting.network;
    if (!nodes.includes(node))
      throw new InputError(`there is no node ${node}. The nodes are ${nodes.join(', ')}`);
    return node;
  }
}
