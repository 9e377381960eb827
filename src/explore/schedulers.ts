import type { Random } from '../core/random.ts';
import type { NodeName } from '../proxy/rules/actions.ts';

export interface MessageView {
  from: NodeName;
  to: NodeName;
  type: string;
  fields: unknown;
}

export type Choice =
  | { kind: 'deliver'; message: MessageView }
  | { kind: 'client'; client: number }
  /** `entry` is its place in `faults`, and `do` what it would do, as a config writes it. */
  | { kind: 'fault'; entry: number; name: string; do: unknown[]; message?: MessageView };

export interface Turn {
  /** Both count from 1. */
  step: number;
  iteration: number;
  /** The most steps that an iteration has taken so far; in the first, the most that it may take. */
  length: number;
  depth: number;
  /** Seeded, and the iteration's own. */
  random: Random;
  /** Empty at the start of each iteration. */
  memory: Map<string, number>;
}

/** Picks one of the choices, of which there is at least one. Null ends the iteration. */
export type Scheduler = (choices: readonly Choice[], turn: Turn) => Choice | null | Promise<Choice | null>;

/**
 * Deliveries and clients are equally likely. Faults as likely as those would all be spent in the first steps,
 * so each iteration draws how eager each entry is: some then strike early, some late, and some hardly at all.
 */
const random: Scheduler = (choices, { random: stream, memory }) => {
  const shares = new Map<number, number>();
  for (const choice of choices)
    if (choice.kind === 'fault') shares.set(choice.entry, (shares.get(choice.entry) ?? 0) + 1);
  const weights = choices.map((choice) => {
    if (choice.kind !== 'fault') return 1;
    const eagerness = recall(
      memory,
      `${choice.entry}`,
      () => 2 ** (1 - stream.float() * (choice.message ? 4 : 6)),
    );
    return eagerness / (shares.get(choice.entry) as number);
  });
  let draw = stream.float() * weights.reduce((sum, weight) => sum + weight);
  const index = weights.findIndex((weight) => {
    draw -= weight;
    return draw < 0;
  });
  return choices.at(index) as Choice;
};

/**
 * Probabilistic concurrency testing, after Burckhardt, Kothari, Musuvathi and Nagarakatte (ASPLOS 2010). The
 * thread of highest priority always runs, and at `depth - 1` random steps it falls below all that have not fallen.
 * A thread here is the messages from one node to another, a client, or one firing of a fault.
 */
const pct: Scheduler = (choices, { step, length, depth, random: stream, memory }) => {
  const priority = (choice: Choice): number => recall(memory, threadOf(choice), () => depth + stream.float());
  const highest = (): Choice =>
    choices.reduce((best, choice) => (priority(choice) > priority(best) ? choice : best));
  for (let point = 1; point < depth; point++) {
    if (recall(memory, `change ${point}`, () => stream.integer(1, length)) === step)
      memory.set(threadOf(highest()), depth - point);
  }
  const chosen = highest();
  if (chosen.kind === 'fault') memory.delete(threadOf(chosen));
  return chosen;
};

export const SCHEDULERS: Record<string, Scheduler> = { random, pct };

function threadOf(choice: Choice): string {
  if (choice.kind === 'client') return `client ${choice.client}`;
  const route = choice.message ? `${choice.message.from}>${choice.message.to}` : '';
  return choice.kind === 'deliver'
    ? route
    : `fault ${choice.entry} ${choice.name} ${route} ${choice.message?.type}`;
}

function recall(memory: Map<string, number>, key: string, draw: () => number): number {
  if (!memory.has(key)) memory.set(key, draw());
  return memory.get(key) as number;
}
