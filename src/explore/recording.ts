import * as z from 'zod';
import { InputError } from '../core/errors.ts';
import type { Events, RunEvent } from '../core/events.ts';
import { validate } from '../core/validate.ts';
import { openStateFolder } from '../healing/state-folder.ts';
import { quoteCommand } from '../host/commands/launch.ts';
import { isModuleName } from '../proxy/protocols/index.ts';
import { actionSchema, nodeSchema } from '../proxy/rules/actions.ts';
import { validateAction } from '../proxy/rules/rules.ts';
import { readEvents, readHeader } from '../trace/read.ts';
import { seal, sealChecker, unvouched } from '../trace/seal.ts';
import type { TraceHeader } from '../trace/write.ts';
import type { Subject } from './config/plan.ts';
import { type System, systemSchema } from './config/schema.ts';
import type { Judged } from './iteration.ts';
import { describeAction, isStep, type Step } from './steps.ts';

export interface ExploreHeader extends TraceHeader {
  kind: 'explore';
  directory: string;
  config: unknown;
  seal?: string;
}

/** The last iteration in a trace. */
export interface Exploration {
  header: ExploreHeader;
  system: System;
  iteration: number;
  events: RunEvent[];
  /** Those that the scheduler chose. */
  steps: Step[];
  /** Missing if the iteration was cut short. */
  judged?: Judged;
  /** Of the whole search, in its own trace. */
  finish?: Events['finish'];
}

const node = nodeSchema(['unknown']);
const count = z.number().int().min(0);
const waited = z.number().min(0).max(3600).optional();
const identity = z.object({ from: node, to: node, type: z.string(), nth: count });
const SHAPES: Record<string, z.ZodType> = {
  iteration: z.object({ iteration: count }),
  deliver: z.object({ step: count, waited, message: identity }),
  fault: z.object({
    step: count,
    waited,
    name: z.string(),
    when: z.union([identity, z.strictObject({ step: count })]),
    do: actionSchema,
  }),
  client: z.object({ step: count, waited, client: count }),
  'client-exit': z.object({ client: count, error: z.string().optional() }),
  drain: z.object({ restarted: z.array(node) }),
  judged: z.object({
    waited,
    failure: z
      .object({ kind: z.string(), reason: z.string(), output: z.array(z.string()).optional() })
      .optional(),
  }),
};

export function headerFor({ system: config, directory }: Subject): Partial<ExploreHeader> {
  return { kind: 'explore', directory, config, seal: seal(openStateFolder(), { directory, config }) };
}

export function stepsOf(events: readonly RunEvent[]): Step[] {
  return (events as readonly Step[]).filter((event) => isStep(event) && !event.drain);
}

export function readExploration(file: string, warn: (message: string) => void): Exploration {
  const header = readHeader(file) as ExploreHeader;
  const { config: system } = validate(
    `${file}:1`,
    z.object({ directory: z.string(), config: systemSchema }),
    header,
  );
  const ids = Array.from({ length: system.nodes.count }, (_, id) => id);
  let events: RunEvent[] = [];
  let iteration: number | undefined;
  let finish: Events['finish'] | undefined;
  let judged: Judged | undefined;
  for (const { event, place } of readEvents(file, warn)) {
    if (Object.hasOwn(SHAPES, event.type)) validate(place, SHAPES[event.type] as z.ZodType, event);
    const problem = event.type === 'fault' && validateAction(actionSchema.parse(event.do), ids);
    if (problem) throw new InputError(`${place}: do: ${problem.message}, got ${problem.input}`);
    if (event.type === 'iteration') [events, iteration, judged] = [[], event.iteration, undefined];
    if (event.type === 'judged') judged = event;
    if (event.type === 'finish') finish = event;
    events.push(event);
  }
  if (iteration === undefined) throw new InputError(`${file} holds no iteration`);
  return { header, system, iteration, events, steps: stepsOf(events), judged, finish };
}

/** All that a replay would run or load. */
export function commandsOf({ header: { directory }, system }: Exploration): string[] {
  return [
    ...[system.nodes.start, ...system.clients, ...(system.check ? [system.check] : [])].map(
      (command) => `run ${quoteCommand(command)} in ${directory}`,
    ),
    ...(isModuleName(system.protocol) ? [`load ${system.protocol} from ${directory}`] : []),
  ];
}

/** Throws unless this user has run all of it before. */
export function vouchFor(file: string, recording: Exploration): void {
  const { directory, config, seal: given } = recording.header;
  const isSealed = sealChecker();
  const strange = [
    ...(isSealed({ directory, config }, given) ? [] : commandsOf(recording)),
    ...recording.steps.flatMap((step) =>
      step.type === 'fault' && actionSchema.parse(step.do).kind === 'fault' && !isSealed(step.do, step.seal)
        ? `inject ${describeAction(step.do)}`
        : [],
    ),
  ];
  if (strange.length > 0) throw unvouched(file, strange);
}
