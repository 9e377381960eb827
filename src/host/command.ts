import { poll } from '../core/clock.ts';
import { formatDuration } from '../core/duration.ts';
import { type Launch, type Launched, launch, showCommand } from './launch.ts';
import { type Identity, isAlive, listProcesses, sendSignal } from './proc.ts';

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

/** Runs a user's command to its end, and stops it if that takes too long. */
export async function runToEnd(
  plan: Launch,
  seconds: number,
  effect: string,
  record: (identity: Identity) => void,
): Promise<void> {
  const launched = await launch(plan, effect, record);
  try {
    await awaitSuccess(plan, launched, seconds);
  } catch (error) {
    if (isAlive(launched.identity)) await endSession(launched.identity);
    throw error;
  }
}

/** Ends a command that gremlins launched, and all that it started and that has not detached. */
export async function endSession(leader: Identity): Promise<void> {
  const members = (): Identity[] => {
    const all = listProcesses();
    // The kernel does not reuse a pid while a session bears it, so an heir means that the session is over.
    if (all.some(({ pid, start }) => pid === leader.pid && start !== leader.start)) return [];
    return all.filter(({ session, start }) => session === leader.pid && start >= leader.start);
  };
  for (const member of members()) if (sendSignal(member, 'SIGTERM')) sendSignal(member, 'SIGCONT');
  if (await poll(() => members().length === 0, GRACE)) return;
  const killed = await poll(
    () => members().filter((member) => sendSignal(member, 'SIGKILL')).length === 0,
    10,
  );
  if (!killed) throw new Error(`pid ${members()[0]?.pid} survived SIGKILL`);
}
