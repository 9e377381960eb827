import { poll } from '../../core/clock.ts';
import { formatDuration } from '../../core/duration.ts';
import { environmentOf, type Identity, isAlive, listProcesses, type Process, sendSignal } from '../proc.ts';
import { canStall, writeLog } from '../stderr.ts';
import { type Launch, type Launched, launch, showCommand } from './launch.ts';

/** Seconds between SIGTERM and SIGKILL. */
const GRACE = 2;

/** Waits for a user's command to succeed. It is left running if the time runs out or the signal aborts. */
export async function awaitSuccess(
  plan: Launch,
  { exit }: Launched,
  seconds: number,
  signal?: AbortSignal,
): Promise<void> {
  let result: { failure?: string } | undefined;
  void exit.then((failure) => {
    result = { failure };
  });
  const { failure } = (await poll(() => result, seconds, signal)) ?? {
    failure: `did not finish within ${formatDuration(seconds)}`,
  };
  if (failure) throw new Error(`${showCommand(plan.command)} ${failure}`);
}

/** Runs a user's command that is part of an undo to its end, and stops it if that takes too long. */
export async function runToEnd(
  plan: Launch,
  seconds: number,
  effect: string,
  record: (identity: Identity) => void,
): Promise<void> {
  const launched = await launch(plan, effect, record, canStall() ? writeLog : undefined);
  try {
    await awaitSuccess(plan, launched, seconds);
  } catch (error) {
    if (isAlive(launched.identity)) await endSession(launched.identity);
    throw error;
  }
}

/** What a launched command has started, and has not detached. */
export function sessionOf(leader: Identity, all: Process[]): Process[] {
  // The kernel does not reuse a pid while a session bears it, so an heir means that the session is over.
  if (all.some(({ pid, start }) => pid === leader.pid && start !== leader.start)) return [];
  return all.filter(({ session, start }) => session === leader.pid && start >= leader.start);
}

/** Ends a launched command with its session, and with whatever detached but has `mark` in its environment. */
export function endSession(leader: Identity, mark?: string): Promise<void> {
  const isMarked = ({ pid, start }: Process): boolean =>
    mark !== undefined && start >= leader.start && environmentOf(pid).includes(mark);
  return endProcesses(() => {
    const all = listProcesses();
    return [...new Set([...sessionOf(leader, all), ...all.filter(isMarked)])];
  });
}

/** SIGTERM, then SIGKILL, until `find` finds no more. */
export async function endProcesses(find: () => Identity[], grace = GRACE): Promise<void> {
  for (const member of find()) if (sendSignal(member, 'SIGTERM')) sendSignal(member, 'SIGCONT');
  if (await poll(() => find().length === 0, grace)) return;
  const killed = await poll(() => find().filter((member) => sendSignal(member, 'SIGKILL')).length === 0, 10);
  if (!killed) throw new Error(`pid ${find()[0]?.pid} survived SIGKILL`);
}
