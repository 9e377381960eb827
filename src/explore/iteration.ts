import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { formatDuration } from '../core/duration.ts';
import type { Events, RunEvent } from '../core/events.ts';
import type { Scope } from '../core/scope.ts';
import { showCommand } from '../host/commands/launch.ts';
import { openLauncher } from '../nodes/local/launcher.ts';
import { type Operator, unattended } from '../run/operator.ts';
import { type Ending, runSession, type Session } from '../run/session.ts';
import type { TraceHeader } from '../trace/write.ts';
import type { Subject } from './config/plan.ts';
import { longWait } from './config/schema.ts';
import { headerFor } from './recording.ts';
import type { Failure } from './steps.ts';
import { World } from './system/world.ts';

/** So many different problems are logged in a run. */
const PROBLEMS = 20;
/** A drain whose queue has not been empty for so many seconds has fallen behind the nodes' timers. */
const BEHIND = 0.5;

export type Judged = Events['judged'];

export interface Outcome extends Judged {
  events: RunEvent[];
  /** How many the driver took. */
  steps: number;
  /** Holds `logs` and `dir`, until the next iteration begins. */
  folder: string;
  /** The last lines that the process behind the failure wrote. */
  lastWords: string[];
}

export type Iterate = (iteration: number, drive: (world: World) => Promise<void>) => Promise<Outcome>;

/** Returns what runs one iteration: start, the driver's steps, heal, drain, check. Nothing of it outlives `root`. */
async function openIterations(root: Scope, subject: Subject): Promise<Iterate> {
  const launcher = await openLauncher('explore', subject.directory);
  const top = launcher.folder;
  root.defer(launcher.close);
  const problems = new Set<string>();
  let hasFailed = false;
  const problem = (what: string, fails = false): void => {
    if (problems.has(what) || (problems.size >= PROBLEMS && (hasFailed || !fails))) return;
    problems.add(what);
    hasFailed ||= fails;
    if (fails) root.record({ type: 'skip', reason: what.slice(0, 500), failed: true });
    else root.log.warn(what.slice(0, 500));
  };
  let runs = 0;

  return async (iteration, drive) => {
    root.runtime.admit();
    rmSync(join(top, `${runs}`), { recursive: true, force: true, maxRetries: 3 });
    const folder = join(top, `${++runs}`);
    for (const part of ['logs', 'dir']) mkdirSync(join(folder, part), { recursive: true });
    const logs = join(folder, 'logs');
    const events: RunEvent[] = [];
    const live = async (scope: Scope): Promise<Outcome> => {
      scope.defer(root.runtime.subscribe((event) => events.push(event)));
      scope.record({ type: 'iteration', iteration });
      const world = new World(scope, {
        subject,
        launcher: launcher.loggingTo(logs),
        folder: join(folder, 'dir'),
        problem,
      });
      await world.cluster.open();
      await world.settle();
      await drive(world);
      const { step: steps } = world.network;
      const judged = await judge(world);
      const { failure } = judged;
      const lastWords = failure ? tail(join(logs, `${failure.log}.log`)) : [];
      // A node's log may hold its settings and secrets, which a trace must not.
      if (failure?.kind === 'check') failure.output = lastWords;
      scope.record({ type: 'judged', ...judged });
      return { ...judged, events, steps, folder, lastWords };
    };
    return root.enter('iteration', live, { path: `iteration#${iteration}` });
  };
}

async function judge(world: World): Promise<Judged> {
  const { cluster, clients } = world;
  const { check, timeouts } = world.options.subject.system;
  const timers = world.timers || undefined;
  if (cluster.failure) return { failure: cluster.failure, timers };
  const { waited } = world;
  await world.beginDrain();
  // A node that has just started may have its recovery on a timer.
  const rest = world.restartedAt + longWait(world.options.subject.system) - world.scope.clock.now();
  if (rest > 0) await drain(world, rest, () => false, false, true);
  const haveExited = (): boolean =>
    world.unstarted.length === 0 && [...clients.values()].every(({ running }) => !running);
  const drained = await drain(world, timeouts.drain, (isEmpty) => isEmpty && haveExited(), true);
  const drainTimedOut = (!drained && !cluster.failure) || undefined;
  if (drainTimedOut) {
    world.options.problem(
      `messages or clients were still running after the ${formatDuration(timeouts.drain)} of timeouts.drain`,
    );
    await Promise.all([...clients.values()].map((client) => client.kill()));
  }
  const failure = check && !cluster.failure ? await runCheck(world, check) : undefined;
  return { failure: cluster.failure ?? failure, timers, waited, drainTimedOut };
}

/** Delivers the oldest message first, and starts a client when there is none. False if the time ran out. */
async function drain(
  world: World,
  seconds: number,
  isDone: (isEmpty: boolean) => boolean,
  withClients: boolean,
  isResting = false,
): Promise<boolean> {
  const { network, queue, cluster, scope } = world;
  let emptyAt = scope.clock.now();
  const end = emptyAt + seconds;
  while (!cluster.failure) {
    const oldest = queue.heads.find(world.isDeliverable);
    const [client] = withClients ? world.unstarted : [];
    const left = end - scope.clock.now();
    if (isDone(!oldest)) return true;
    if (left <= 0) break;
    // Heartbeats can come faster than single steps deliver them, and the backlog would fail a sound system's check.
    if (oldest && scope.clock.now() - emptyAt > (world.timers || isResting ? BEHIND : seconds / 2))
      world.behind = true;
    // Nodes that never stop talking must not keep a client from its turn.
    if (client !== undefined && (!oldest || left < seconds / 2)) {
      network.step++;
      await world.startClient(client);
    } else if (!oldest) await world.until(() => isDone(true) || queue.heads.some(world.isDeliverable), left);
    else if (world.behind) await world.catchUp();
    else {
      network.step++;
      await world.deliver(oldest);
    }
    if (!oldest) emptyAt = scope.clock.now();
  }
  return false;
}

/** The nodes are still running, and their messages flow, as the check may ask them things. */
async function runCheck(world: World, command: string[]): Promise<Failure | undefined> {
  const seconds = world.options.subject.system.timeouts.check;
  const child = world.cluster.launch('check', command);
  await world.settle();
  const finished = await drain(world, seconds, () => !child.running, false);
  const how = finished ? await child.exited : `did not finish within ${formatDuration(seconds)}`;
  return how === undefined
    ? undefined
    : { kind: 'check', reason: `the check, ${showCommand(command)}, ${how}`, log: 'check' };
}

function tail(log: string): string[] {
  const lines = readFileSync(log).subarray(-4000).toString().split('\n');
  return lines.filter((line) => line.trim() && !line.startsWith('--- gremlins: ')).slice(-12);
}

/** Runs iterations in a session of their own. The caller has a summary to give, so the operator hears only events. */
export function withIterations<Value>(
  subject: Subject,
  session: Pick<Session, 'seed' | 'trace'>,
  operator: Operator,
  body: (iterate: Iterate, root: Scope, header: TraceHeader) => Promise<Value>,
): Promise<Ending<Value>> {
  const { event, interruption, onCrash } = operator;
  return runSession(
    { trace: false, ...session, header: headerFor(subject) },
    { ...unattended(), event, interruption, onCrash },
    async (root, _run, header) => body(await openIterations(root, subject), root, header),
  );
}
