import type { RunEvent } from '../core/events.ts';
import type { InForce } from '../healing/status.ts';

// What a node's API sends. openapi.ts describes the same to other programs.

export const API_LIMITS = {
  bodyBytes: 128 * 1024,
  connections: 1000,
  running: 100,
  /** Ended runs, and so idempotency keys, that are remembered. */
  remembered: 10_000,
  /** The latest events that are kept, for the daemon and for each run. */
  events: 1000,
};

/** `held` marks the moment from which the whole fault was in force. */
export type RequestEvent = RunEvent | { type: 'held'; lasting: boolean };

export interface RunView {
  id: string;
  fault: string;
  state: 'starting' | 'holding' | 'ok' | 'skipped' | 'failed' | 'interrupted';
  error?: string;
  startedAt: string;
  endedAt?: string;
  events: RequestEvent[];
  /** The `after` that asks for the events that follow these. */
  next: number;
}

export interface NodeStatus {
  host: string;
  version: string;
  halted: boolean;
  /** What other hosts may know this one by. */
  addresses: string[];
  effects: InForce[];
  runs: Omit<RunView, 'events' | 'next'>[];
}

/** A refusal, with the HTTP status that it is sent under and further fields for its body. */
export class ApiError extends Error {
  readonly statusCode: number;
  readonly details: object;

  constructor(statusCode: number, message: string, details: object = {}) {
    super(message);
    this.statusCode = statusCode;
    this.details = details;
  }
}

/** An export also goes by its bare name, where only one module has it. */
export function fullName(known: readonly string[], given: string): string | undefined {
  if (known.includes(given)) return given;
  const [only, second] = known.filter((name) => name.endsWith(`.${given}`));
  return second ? undefined : only;
}
