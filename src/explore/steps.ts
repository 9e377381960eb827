import { formatDuration } from '../core/duration.ts';
import type { EventBody } from '../core/events.ts';
import { writeJson } from '../input/json.ts';
import type { NodeName } from '../proxy/rules/actions.ts';

/** The nth message of its type from one node to another. As a config's `when`, it selects just that message. */
export interface Identity {
  from: NodeName;
  to: NodeName;
  type: string;
  nth: number;
}

export interface Content {
  /** As they stood before the step. A large message has only their beginning, as text. */
  fields?: unknown;
  digest?: string;
  /** Made by `duplicate`. */
  copy?: true;
}

interface Numbered {
  step: number;
  /** Seconds that were let pass before it, for the nodes' timers. */
  waited?: number;
  /** After the faults had healed, when the scheduler had no more say. */
  drain?: true;
}

export interface Failure {
  kind: 'check' | 'exit' | 'start';
  reason: string;
  /** The name of the log that tells more. */
  log: string;
  /** The end of what the check printed. */
  output?: string[];
}

declare module '../core/events.ts' {
  interface Events {
    iteration: { iteration: number };
    deliver: Numbered & Content & { message: Identity };
    /** `when` and `do` are as a config writes them. A fault on the machine is sealed, like the commands. */
    fault: Numbered &
      Content & { name: string; when: Identity | { step: number }; do: unknown; seal?: string };
    client: Numbered & { client: number };
    'client-exit': { client: number; error?: string };
    /** The steps have ended, and all is healed. `restarted` had been left crashed. */
    drain: { restarted: NodeName[] };
    /** `timers` if a message came that no step had caused. `waited` is the time that passed after the last step. */
    judged: { failure?: Failure; timers?: true; waited?: number; drainTimedOut?: true };
  }
}

export type Step = Extract<EventBody, { type: 'deliver' | 'fault' | 'client' }>;

const LONGEST_FIELDS = 2000;

export function isStep(event: { type: string }): event is Step {
  return event.type === 'deliver' || event.type === 'fault' || event.type === 'client';
}

/** The message that a step is about, if any. */
export function messageOfStep(step: Step): Identity | undefined {
  if (step.type === 'client') return undefined;
  if (step.type === 'deliver') return step.message;
  return 'type' in step.when ? step.when : undefined;
}

/** Plain JSON of a bounded size. */
export function fieldsForTrace(fields: unknown): unknown {
  const text = JSON.stringify(fields ?? null, function (this: Record<string, unknown>, key, value: unknown) {
    const original = this[key];
    if (original instanceof Uint8Array)
      return `0x${Buffer.from(original.subarray(0, 64)).toString('hex')}${original.length > 64 ? '…' : ''}`;
    return typeof value === 'bigint' ? `${value}` : value;
  });
  return text.length > LONGEST_FIELDS ? `${text.slice(0, LONGEST_FIELDS)}…` : JSON.parse(text);
}

/** As flow-style YAML, without the quotes that JSON would add. */
export function inline(value: unknown): string {
  return typeof value === 'string'
    ? value
    : writeJson(value)
        .replace(/"(\w+)":/g, '$1: ')
        .replace(/,(?=\w+: )/g, ', ');
}

export function describeAction(action: unknown): string {
  return inline(action).replace(/^\{(.*)\}$/, '$1');
}

export function describeMessage({ from, to, type, nth }: Identity): string {
  return `${type} #${nth} from ${from} to ${to}`;
}

export function describeStep(step: Step): string {
  if (step.waited)
    return `after ${formatDuration(step.waited)}, ${describeStep({ ...step, waited: undefined })}`;
  if (step.type === 'client') return `start client ${step.client}`;
  if (step.type === 'deliver')
    return `deliver ${step.copy ? 'a copy of ' : ''}${describeMessage(step.message)}`;
  const message = messageOfStep(step);
  return `${describeAction(step.do)}${message ? ` (on ${describeMessage(message)})` : ''}`;
}

/** Equal for two failures that are the same, on whichever node. */
export function signatureOf(failure: Failure | undefined): string | undefined {
  return failure?.reason.replace(/^node \d+/, 'a node');
}
