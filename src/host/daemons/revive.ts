import { poll, systemClock } from '../../core/clock.ts';
import type { Logger } from '../../core/context.ts';
import { formatDuration } from '../../core/duration.ts';
import { attempt, messageOf } from '../../core/errors.ts';
import type { EffectContext } from '../../core/faults/effect.ts';
import { currentNode } from '../../core/node.ts';
import { type Launch, launch, showCommand } from '../commands/launch.ts';
import { sessionOf } from '../commands/session.ts';
import { startContainer } from '../containers/start.ts';
import { isEphemeral, portsOf, socketsOf } from '../network/sockets.ts';
import { hasEnded } from '../node.ts';
import {
  type Identity,
  isAlive,
  listProcesses,
  type Process,
  readProcess,
  sendSignal,
  TICKS_PER_SECOND,
  ticksSinceBoot,
} from '../proc.ts';
import { type Match, ProcessTable } from '../processes/find.ts';
import { updatePidFile } from '../processes/pid-file.ts';
import { showUnit, startUnit, unitsOf } from '../systemd.ts';
import { type Daemon, differencesOf, relativesOf, twinsAmong } from './daemon.ts';
import { holdsPortOf, successors } from './successors.ts';
import type { Service } from './units.ts';

declare module '../../core/events.ts' {
  interface Events {
    /** A lab's daemon was started again, and was not back within its `startTimeout`. */
    hang: { daemon: string };
  }
}

export interface RevivalNotes {
  /** The process that was started in place of each daemon, by the daemon's old pid. */
  launched: Record<number, Launcher>;
}

type Launcher = Identity & { failed?: boolean };

export interface Revival extends Pick<EffectContext, 'record'> {
  id: string;
  log: Logger;
  notes: Partial<RevivalNotes>;
  note(notes: Partial<RevivalNotes>): void;
}

/** A daemon with no port to show that it is up must last this long, so that a crash at start is seen. */
const SETTLE_TICKS = 15;
/** Seconds after a daemon has opened one of its ports in which it may open the next. */
const LAST_PORT_WAIT = 3;

const partlyBack = new WeakMap<Daemon, { has: number; at: number }>();

/**
 * Starts dead daemons, unless something else has, and waits until each is back. `since` is a time at
 * which they still ran, in ticks, and `away` are those that other faults have yet to restart. Returns
 * the ticks at which the last was back.
 */
export async function revive(
  daemons: Daemon[],
  since: number,
  ctx: Revival,
  away: Daemon[] = [],
): Promise<number> {
  const node = currentNode();
  if (node?.container && hasEnded(node)) {
    // The container went down with them, and starts them itself.
    await startContainer(node.container, Math.max(...daemons.map(({ startTimeout }) => startTimeout)));
    return ticksSinceBoot();
  }
  const table = new ProcessTable();
  const returns = daemons.map(async (daemon, index) => {
    const { way, leader } = daemon;
    if (way.by === 'unit') return reviveUnit(daemon, way);
    if (way.by === 'lab') return way.supervisor ? reviveInLab(daemon, way.supervisor, since, ctx) : since;

    const relatives = relativesOf(daemon, table);
    const earlier = ctx.notes.launched?.[leader.pid];
    const coming = successors(daemon, relatives, since, earlier);
    // Identical twins cannot be told apart, so those are counted.
    const owed = [...away, ...daemons.slice(index + 1)].filter(
      ({ likeness }) => likeness === daemon.likeness,
    );
    const enough = twinsAmong(relatives, daemon).length + owed.length >= daemon.twins;
    // A start script may have exited and left the work to a child, which is then still in its session.
    const starting =
      earlier && (isAlive(earlier) || (!earlier.failed && sessionOf(earlier, table.all).length > 0));
    const underWay = starting || coming.some((match) => earlier || enough || holdsPortOf(daemon, match));
    const note = (launcher: Launcher): void =>
      ctx.note({ launched: { ...ctx.notes.launched, [leader.pid]: launcher } });
    try {
      const up = (!('launch' in way) || underWay) && coming.find((match) => isUp(daemon, match));
      if (up) return up.leader.start;
      if (!('launch' in way)) return (await awaitReturn(daemon, since, earlier)) as number;
      // What an earlier start seems to have left may be a bystander that runs the same program, and soon exits.
      const isOver = (): boolean => earlier !== undefined && !starting;
      const back = underWay ? await awaitReturn(daemon, since, earlier, isOver) : undefined;
      return back ?? (await startAgain(daemon, way.launch, ctx, note));
    } catch (error) {
      const launcher = ctx.notes.launched?.[leader.pid];
      if (launcher) note({ ...launcher, failed: true });
      throw error;
    }
  });
  const results = await Promise.allSettled(returns);
  const errors = results.flatMap((result) =>
    result.status === 'rejected' ? [messageOf(result.reason)] : [],
  );
  if (errors.length > 0) throw new Error(errors.join('; '));
  return Math.max(since, ...(await Promise.all(returns)));
}

export function secondsBetween(from: number, to: number): number {
  return (to - from) / TICKS_PER_SECOND;
}

async function startAgain(
  daemon: Daemon,
  plan: Launch,
  { id, log }: Revival,
  note: (launcher: Identity) => void,
): Promise<number> {
  const { identity, exit } = await launch(plan, id, note);
  if (differencesOf(plan)) log.info(`started ${daemon.label} again${differencesOf(plan)}`);
  let failure: string | undefined;
  void exit.then((how) => {
    failure = how;
  });
  const back = await awaitReturn(daemon, identity.start, identity, () => Boolean(failure));
  for (const file of back !== undefined && isAlive(identity) ? (daemon.pidFiles ?? []) : [])
    attempt(() => updatePidFile(file, daemon.leader.pid, identity.pid, daemon.uid));
  if (back !== undefined) return back;
  throw new Error(
    `${daemon.label} did not come back: ${showCommand(plan.command)} ${failure}. Mend that or start it yourself, then run heal`,
  );
}

/** Undefined once nothing is coming, and `isOver` says that nothing will. */
async function awaitReturn(
  daemon: Daemon,
  since: number,
  launcher?: Identity,
  isOver?: () => boolean,
): Promise<number | undefined> {
  let emptyLooks = 0;
  const back = await poll(async () => {
    const began = systemClock.now();
    const coming = successors(daemon, relativesOf(daemon, new ProcessTable()), since, launcher);
    emptyLooks = coming.length === 0 ? emptyLooks + 1 : 0;
    // One look can miss a daemon that is detaching: the parent has gone, and the child came after the listing.
    if (emptyLooks > 1 && isOver?.()) return 'gone';
    const found = coming.find((match) => isUp(daemon, match));
    // On a host with thousands of processes, looking must not take the CPU from the daemon.
    if (!found) await systemClock.sleep(2 * (systemClock.now() - began));
    return found;
  }, daemon.startTimeout);
  if (!back) throw notBack(daemon);
  if (back === 'gone') return undefined;
  return daemon.ports.length > 0 ? ticksSinceBoot() : back.leader.start;
}

async function reviveUnit(daemon: Daemon, service: Service): Promise<number> {
  const { unit } = service;
  if (['failed', 'inactive'].includes((await showUnit(service)).state)) await startUnit(service);
  const back = await poll(async () => {
    const { state, subState, busy } = await showUnit(service);
    if (state === 'failed' && !busy) throw new Error(`${unit} failed to start. See: journalctl -u ${unit}`);
    // One that reports its own readiness may listen long before it does, as etcd does with no quorum.
    if (state !== 'active' && (subState !== 'start' || daemon.ports.length === 0)) return false;
    const pids = listProcesses().flatMap(({ pid }) => (unitsOf(pid).includes(unit) ? pid : []));
    return pids.length > 0 && listensAgain(daemon, pids);
  }, daemon.startTimeout);
  if (!back) throw notBack(daemon);
  return ticksSinceBoot();
}

/** One that exits again, or hangs, is for the lab to judge, which knows whether its data was damaged. */
async function reviveInLab(
  daemon: Daemon,
  supervisor: Identity,
  since: number,
  ctx: Revival,
): Promise<number> {
  let wasContinued = false;
  const settled = await poll(() => {
    if (!isAlive(supervisor)) return true;
    if (readProcess(supervisor.pid)?.state === 'T') {
      if (wasContinued) return true;
      wasContinued = sendSignal(supervisor, 'SIGCONT');
    }
    const table = new ProcessTable();
    const fresh = table.descendantsOf(supervisor.pid).filter(({ start }) => start >= since);
    return fresh.length > 0 && isUp(daemon, { leader: fresh[0] as Process, members: fresh });
  }, daemon.startTimeout);
  if (!settled) {
    ctx.log.error(notBack(daemon).message);
    ctx.record?.({ type: 'hang', daemon: daemon.label });
  }
  return ticksSinceBoot();
}

function isUp(daemon: Daemon, { leader, members }: Pick<Match, 'leader' | 'members'>): boolean {
  if (daemon.ports.length === 0) return ticksSinceBoot() - leader.start >= SETTLE_TICKS;
  return listensAgain(
    daemon,
    members.map(({ pid }) => pid),
  );
}

/** One that comes back in another role may lack a port, as a ZooKeeper follower lacks the leader's. */
function listensAgain(daemon: Daemon, pids: number[]): boolean {
  const now = portsOf(socketsOf(pids));
  const fixed = daemon.ports.filter((port) => !isEphemeral(port));
  const has = fixed.filter((port) => now.includes(port)).length;
  if (has === fixed.length) return daemon.ports.length === 0 || now.length > 0;
  const since = partlyBack.get(daemon);
  if (has === 0 || since?.has !== has) partlyBack.set(daemon, { has, at: systemClock.now() });
  return has > 0 && since?.has === has && systemClock.now() - since.at >= LAST_PORT_WAIT;
}

function notBack({ label, ports, startTimeout }: Daemon): Error {
  const what = ports.length > 0 ? `listening on ${ports.join(', ')}` : 'running';
  return new Error(
    `${label} was not ${what} again after ${formatDuration(startTimeout)}. If it starts slowly, raise the target's startTimeout`,
  );
}
