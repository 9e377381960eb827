import { cpSync, existsSync, lstatSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { InputError, messageOf } from '../core/errors.ts';
import { chooseSeed, randomStream } from '../core/random.ts';
import type { Scope } from '../core/scope.ts';
import type { Operator } from '../run/operator.ts';
import { valueFrom } from '../run/session.ts';
import { verdictOf } from '../run/verdict.ts';
import { checkReplaceable, saveTrace } from '../trace/save.ts';
import type { TraceHeader } from '../trace/write.ts';
import { loadPlan, type Plan } from './config/plan.ts';
import { follow } from './follow.ts';
import type { ExploreOptions, ExploreResult } from './index.ts';
import { type Iterate, type Outcome, withIterations } from './iteration.ts';
import { stepsOf } from './recording.ts';

import { schedule, slowing } from './schedule.ts';
import { signatureOf } from './steps.ts';

/** Seconds between lines of progress. */
const PROGRESS = 5;
const OWN_LOG = /^(node-\d+|client-\d+|check)\.log$/;
export const ORDERLY = 'the orderly iteration, with no faults';

type Counts = Pick<ExploreResult, 'iterations' | 'steps' | 'seconds' | 'faults'>;

export async function search(
  config: string | object,
  options: ExploreOptions,
  operator: Operator,
): Promise<ExploreResult> {
  const plan = await loadPlan(config, options.directory && resolve(options.directory));
  const seed = options.seed ?? plan.search.seed ?? chooseSeed();
  const out = resolve(options.out ?? join('gremlins-out', `seed-${seed}`));
  try {
    mkdirSync(out, { recursive: true });
  } catch (error) {
    throw new InputError(`cannot make the folder ${out}: ${messageOf(error)}. Give --out another`);
  }
  for (const name of ['trace.jsonl', 'failure.jsonl']) checkReplaceable('--out', join(out, name), 'trace');

  const counts: Counts = { iterations: 0, steps: 0, seconds: 0, faults: {} };
  const ending = await withIterations(
    plan,
    { seed, trace: join(out, 'trace.jsonl') },
    operator,
    async (iterate, root, header) => {
      root.log.info(`seed ${seed}`);
      const failed = await iterateAll(plan, iterate, root, counts);
      if (!failed?.failure) return undefined;
      const trace = keep(failed, header, out);
      const where = counts.iterations === 0 ? ORDERLY : `iteration ${counts.iterations}`;
      const error = new Error(`${where}: ${failed.failure.reason}`);
      root.runtime.fail(error);
      return { failed, error, failure: { ...failed.failure, output: failed.lastWords, trace } };
    },
  );
  const { status, reason, value, run } = ending;
  const result = { status, reason, verdict: verdictOf(status), seed, out, ...counts };
  if (value && value.error === run.failure?.error) {
    operator.info(`failed in ${reason}`);
    const rate = await withIterations(plan, { seed }, operator, (iterate) =>
      replayRate(plan, iterate, value.failed, counts.iterations),
    );
    return { ...result, failure: { ...value.failure, ...valueFrom(rate) } };
  }
  valueFrom(ending);
  for (const [name, strikes] of Object.entries(result.faults))
    if (strikes === 0) operator.warn(`${name} never struck`);
  if (existsSync(join(out, 'failure.jsonl')))
    operator.warn(`${join(out, 'failure.jsonl')} is from an earlier run`);
  return result;
}

/** Counts in `result` as it goes, and gives the first iteration that fails. The orderly one is number 0. */
async function iterateAll(
  plan: Plan,
  iterate: Iterate,
  root: Scope,
  result: Counts,
): Promise<Outcome | undefined> {
  const { clock, log, runtime } = root;
  const orderly: Plan = { ...plan, faults: [], scheduler: ([oldest]) => oldest ?? null };
  const baseline = await iterate(0, (world) =>
    schedule(world, orderly, { iteration: 0, length: 0 }, () => false),
  );
  if (baseline.failure) return baseline;
  const waitedFor = new Set<string>();
  const began = clock.now();
  let reported = began;
  let longest = 0;
  let delivered = false;
  const clientErrors = new Map<number, { error: string; count: number }>();
  result.faults = Object.fromEntries(plan.faults.map(({ name }) => [name, 0]));
  while (result.iterations < plan.search.iterations) {
    const iteration = ++result.iterations;
    const length = longest || plan.search.steps;
    const isSlow = slowing(waitedFor, randomStream(runtime.seed, `iteration#${iteration}/slow`), length || 1);
    const outcome = await iterate(iteration, (world) => schedule(world, plan, { iteration, length }, isSlow));
    longest = Math.max(longest, outcome.steps);
    result.steps += outcome.steps;
    result.seconds = clock.now() - began;
    for (const event of outcome.events) {
      if (event.type === 'fault') result.faults[event.name] = (result.faults[event.name] ?? 0) + 1;
      if (event.type === 'client-exit' && event.error) {
        const count = (clientErrors.get(event.client)?.count ?? 0) + 1;
        clientErrors.set(event.client, { error: event.error, count });
      }
      delivered ||= event.type === 'deliver' || (event.type === 'fault' && 'type' in event.when);
    }
    if (outcome.failure) return outcome;
    if (clock.now() - reported < PROGRESS) continue;
    reported = clock.now();
    log.info(`${iteration} of ${plan.search.iterations} iterations have passed`);
  }
  // A pass says little if the workload never ran.
  for (const [client, { error, count }] of clientErrors)
    if (count === result.iterations) log.warn(`client ${client} failed in every iteration: it ${error}`);
  const reason =
    'no message came through. Do the nodes reach each other by {peers}? If they wait for a timer, raise timeouts.idle';
  if (!delivered) root.record({ type: 'inconclusive', reason });
  return undefined;
}

/** Leaves the failure's trace, logs and `{dir}` in place of an earlier one's. Gives the trace's path. */
function keep({ events, folder }: Outcome, header: TraceHeader, out: string): string {
  const trace = join(out, 'failure.jsonl');
  saveTrace(trace, [header, ...events]);
  for (const name of readdirSync(out))
    if (OWN_LOG.test(name) || name === 'failure-dir') rmSync(join(out, name), { recursive: true });
  cpSync(join(folder, 'logs'), out, { recursive: true });
  // Sockets and pipes cannot be copied.
  const filter = (path: string): boolean => lstatSync(path).isFile() || lstatSync(path).isDirectory();
  cpSync(join(folder, 'dir'), join(out, 'failure-dir'), { recursive: true, filter });
  return trace;
}

async function replayRate(
  plan: Plan,
  iterate: Iterate,
  failed: Outcome,
  iteration: number,
): Promise<{ replays: number; reproduced: number }> {
  const steps = stepsOf(failed.events);
  // Each would only wait out the time-out again.
  const replays = failed.failure?.kind === 'start' ? 0 : plan.search.replays;
  let reproduced = 0;
  for (let count = 0; count < replays; count++) {
    const again = await iterate(iteration, async (world) => void (await follow(world, steps, failed)));
    if (signatureOf(again.failure) === signatureOf(failed.failure)) reproduced++;
  }
  return { replays, reproduced };
}
