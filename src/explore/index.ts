import * as z from 'zod';
import type { Duration } from '../core/duration.ts';
import { options as optionsOf, refuseExtra, seedSchema, validate } from '../core/validate.ts';
import type { Behaviour } from '../proxy/rules/behaviours.ts';
import type { RuleInput } from '../proxy/rules/rules.ts';
import { unattended } from '../run/operator.ts';
import type { Verdict } from '../trace/events.ts';
import type { GeneratorName } from './config/generators.ts';
import type { Scheduler } from './schedulers.ts';
import { search } from './search.ts';

type Command = readonly (string | number)[];

/** What a config file holds. From TypeScript, faults, preconditions and the scheduler may be functions. */
export interface ExploreConfig {
  nodes: { count: number; start: Command };
  peers?: 'separate' | 'shared';
  /** A built-in translator's name, or the path of a module. */
  protocol: string;
  proto?: string | string[];
  typeField?: string;
  prefix?: { bytes?: number; endian?: 'big' | 'little'; inclusive?: boolean };
  maxMessage?: number | string;
  clients?: readonly Command[];
  check?: Command;
  scheduler?: {
    type?: string | Scheduler;
    seed?: number;
    steps?: number;
    iterations?: number;
    depth?: number;
    replays?: number;
  };
  faults?: readonly (
    | Behaviour
    | (RuleInput & { for?: GeneratorName; times?: number; always?: boolean; maxDown?: number })
  )[];
  maxDown?: number;
  timeouts?: Partial<Record<'step' | 'idle' | 'wait' | 'start' | 'drain' | 'check', Duration>>;
}

export interface ExploreOptions {
  seed?: number;
  /** The folder for the traces and logs. */
  out?: string;
  /** Where the commands of a config that is not a file run. */
  directory?: string;
  signal?: AbortSignal;
}

export interface ExploreResult {
  /** `inconclusive` if nothing was explored, as when no message was sent. */
  verdict: Verdict;
  /** What the command would exit with, and why unless it passed. */
  status: number;
  reason?: string;
  seed: number;
  out: string;
  iterations: number;
  steps: number;
  seconds: number;
  /** How often each entry of `faults` struck. */
  faults: Record<string, number>;
  /** Of the last iteration, if it failed; with `iterations` at 0, that was the orderly one. It failed again in `reproduced` of its `replays`. */
  failure?: { reason: string; output: string[]; trace: string; replays: number; reproduced: number };
}

/**
 * Does what `gremlins explore` does, for a config or the path of one. A failure is in the result, not thrown.
 * @example explore('explore.yml', { seed: 1 })
 */
export async function explore(
  config: string | ExploreConfig,
  options: ExploreOptions = {},
  ...extra: never[]
): Promise<ExploreResult> {
  refuseExtra('explore', extra);
  const text = z.string().optional();

  validate(
    'explore',
    optionsOf({
      seed: seedSchema.optional(),
      out: text,
      directory: text,
      signal: z.instanceof(AbortSignal).optional(),
    }),
    options,
  );
  return search(config, options, unattended(options.signal));
}
