import * as z from 'zod';
import { duration, period } from '../../core/duration.ts';
import type { RunEvent } from '../../core/events.ts';
import { options, seedSchema } from '../../core/validate.ts';
import type { Healing } from '../../healing/recovery.ts';
import type { InForce } from '../../healing/status.ts';
import { hostSchema, portSchema } from '../../input/addresses.ts';
import { whole } from '../../input/values.ts';
import { MOST_NODES } from './access.ts';

// What a node's API takes and sends. The server's checks, the client's and the OpenAPI description all come from here.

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

const text = (description: string): z.ZodString => z.string().describe(description);
const objects = <Item>(description: string): z.ZodType<Item[]> =>
  z.array(z.looseObject({})).describe(description) as never;
const time = (schema: typeof duration, description: string): z.ZodOptional<typeof duration> =>
  schema
    .refine((seconds) => seconds <= 3600, 'expected at most 1h')
    .optional()
    .meta({
      type: ['number', 'string'],
      description: `${description}: seconds, or a string such as 250ms or 5m`,
    });

const form = options({
  fault: z.string('expected the name of a fault').trim().max(200).describe('A name from /v1/faults'),
  parameters: z
    .unknown()
    .optional()
    .describe('For cutPeers alone: peers, duration and direction. In a form, as JSON'),
});

export const REQUESTS = {
  form,
  start: options({
    ...form.shape,
    wait: z
      .literal([true, false, 'held'])
      .default(false)
      .describe('Answer at once, at its end (true), or once it is in force'),
    lease: time(period, 'End the fault when nobody has read the run for this long'),
    seed: seedSchema.optional().meta({ type: 'integer', description: "Decides the fault's random choices" }),
    conducts: z
      .array(
        options({ host: hostSchema.meta({ type: 'string' }), port: portSchema.meta({ type: 'integer' }) }),
      )
      .max(MOST_NODES)
      .optional()
      .describe('Other nodes, to which a caller on this host keeps its way'),
  }),
  follow: options({
    after: whole('a count of events', 0, Number.MAX_SAFE_INTEGER)
      .default(0)
      .describe('Leave out this many events'),
    wait: time(duration, 'The longest to wait for a later event, or the end'),
  }),
  events: options({
    follow: z.stringbool().default(false).describe('Go on to send each event as it happens'),
  }),
  key: z
    .string()
    .min(1)
    .max(255)
    .optional()
    .describe('A retry with the same key injects nothing, and gets the same run'),
};

const runSummary = z.object({
  id: text('Names the run in /v1/runs/{id}'),
  fault: text('The full name of the fault'),
  state: z.enum(['starting', 'holding', 'ok', 'skipped', 'failed', 'interrupted']),
  error: text('Why it was skipped, failed or was interrupted').optional(),
  startedAt: z.iso.datetime(),
  endedAt: z.iso.datetime().optional(),
});

export const ANSWERS = {
  run: runSummary.extend({
    events: objects<RequestEvent>('As in a trace; `held` marks its taking hold'),
    next: z.int().describe('The `after` that asks for later events'),
  }),
  status: z.object({
    host: text("The host's name"),
    version: text('Of gremlins'),
    halted: z.boolean().describe('Whether injection is refused'),
    addresses: z.array(z.string()).describe('What other hosts may know this one by'),
    effects: objects<InForce>('As gremlins status --json prints them'),
    runs: z.array(runSummary).describe('The requested faults that are running'),
  }),
  faults: z.object({
    faults: z.array(z.object({ name: z.string(), parameters: z.array(z.string()) })),
    maxDuration: z.number().describe('In seconds'),
  }),
  healing: z.object({
    healed: objects<Healing['healed'][number]>('The id and summary of each effect that was ended'),
    failed: objects<Healing['failed'][number]>('The id and problem of each that still stands'),
  }),
  resumed: z.object({ wasHalted: z.boolean() }),
  refusal: z.looseObject({ error: text('What is wrong') }),
};

export type RunView = z.output<typeof ANSWERS.run>;
export type NodeStatus = z.output<typeof ANSWERS.status>;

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
