// A daemon that a unit owns goes down and up through it. During the hold the unit restarts at once, and waits at a
// gate before its first command. So it never fails or stops: no `OnFailure=` fires, a transient unit is not collected,
// its sockets and dependants wait, and nobody has to start it by hand.

import { existsSync } from 'node:fs';
import { poll } from '../../core/clock.ts';
import { socketsOf } from '../network/sockets.ts';
import { ancestorsOf, type Process } from '../proc.ts';
import type { Match, ProcessTable } from '../processes/find.ts';
import { isWrapper } from '../processes/names.ts';
import { findAccount } from '../processes/users.ts';
import { hasSystemd, runBeside, showUnit, systemctl, type Unit, unitsOf } from '../systemd.ts';

export interface Service extends Unit {
  /** Such a unit does not notice its daemon's death, and may not have `Restart=`. */
  isOneShot?: boolean;
}

/** What may stand between a unit and its daemon, beside a shell. */
const GO_BETWEENS = ['su', 'sudo', 'runuser', 'tini', 'dumb-init', 'flock', 'timeout'];
/** Seconds that a unit gets to stop what is left of it. Its own default is 90. */
const STOP_TIME = 120;

/** The service that exists to run this daemon. One that has it by chance, as sshd's or cron's may, is none. */
export async function serviceOwning(
  { leader }: Pick<Match, 'leader'>,
  table: ProcessTable,
): Promise<Service | undefined> {
  const path = hasSystemd() ? unitsOf(leader.pid) : [];
  const name = path.at(-1);
  if (!name?.endsWith('.service') || name.startsWith('user@')) return undefined;
  const uid = path.join('/').match(/\buser@(\d+)\.service/)?.[1];
  const unit = {
    unit: name,
    user:
      uid === undefined ? undefined : await findAccount(Number(uid)).then(({ uid, gid }) => ({ uid, gid })),
  };
  const { mainPid, type } = await showUnit(unit);
  const service = { ...unit, isOneShot: type === 'oneshot' };
  if (mainPid === leader.pid) return service;

  const family = new Set([leader, ...table.descendantsOf(leader.pid)].map(({ pid }) => pid));
  const ancestors = ancestorsOf(leader.pid);
  const rest = table.all.filter(({ pid }) => !family.has(pid) && unitsOf(pid).join() === path.join());
  const above = rest.filter(({ pid }) => ancestors.includes(pid));
  const others = rest.filter((each) => !above.includes(each)).map(({ pid }) => pid);
  const passesOn = (each: Process): boolean => isWrapper(each) || GO_BETWEENS.includes(each.comm);
  if (others.includes(process.pid) || !above.every(passesOn)) return undefined;
  // Beside the daemon, a start script may have a logger running, but no second server.
  const isAlone = others.length === 0 || (ancestors.includes(mainPid) && socketsOf(others).length === 0);
  return isAlone ? service : undefined;
}

/** Keeps systemd from starting the daemon again, by itself or for a socket or a dependant. One that `staysStopped` has no gate. */
export async function holdDown(service: Service, effect: string, staysStopped: boolean): Promise<void> {
  const gated = [
    ...['[Unit]', 'StartLimitIntervalSec=0', 'RefuseManualStart=no', 'RefuseManualStop=no', '[Service]'],
    `ExecCondition=+/bin/sh -c 'while [ -e "$$0" ]; do sleep 0.1; done' ${gateOf(service, effect)}`,
    'TimeoutStartSec=infinity',
    ...(service.isOneShot
      ? []
      : [
          'Restart=always',
          'RestartSec=0',
          'RestartMode=direct',
          'RestartPreventExitStatus=',
          'RemainAfterExit=no',
        ]),
  ];
  const lines = staysStopped
    ? ['[Unit]', 'ConditionPathExists=!/', '[Service]', 'Restart=no', 'RestartForceExitStatus=']
    : gated;
  const write = [
    'sh',
    '-c',
    'mkdir -p "$(dirname "$0")" && cat >"$0" && : >"$1"',
    dropInOf(service, effect),
    gateOf(service, effect),
  ];
  await runBeside(service, write, { effect, input: `${lines.join('\n')}\n` });
  await systemctl(service, ['daemon-reload'], effect);
}

/** Once its daemon is dead. A script that loops, or a unit that watches no process, would not get there by itself. */
export async function bringToGate(service: Service, effect: string): Promise<void> {
  const hasNoticed = async (): Promise<boolean> => (await showUnit(service)).state !== 'active';
  if (!(await poll(hasNoticed, 0.3)))
    await systemctl(service, ['restart', '--no-block', '--', service.unit], effect);
  const isDown = await poll(async () => {
    const { state, subState, busy } = await showUnit(service);
    return subState === 'condition' || (['failed', 'inactive'].includes(state) && !busy);
  }, STOP_TIME);
  if (!isDown)
    throw new Error(`systemd did not keep ${service.unit} down. See: systemctl status ${service.unit}`);
}

/** Until systemd has seen the exit, releasing the unit would let it restart. */
export async function awaitStop(service: Service): Promise<void> {
  const isStopped = async (): Promise<boolean> =>
    ['failed', 'inactive'].includes((await showUnit(service)).state);
  if (!(await poll(isStopped, 1)))
    await systemctl(service, ['kill', '--signal=KILL', '--', service.unit]).catch(() => {});
  if (!service.isOneShot) await poll(isStopped, STOP_TIME);
}

export async function release(service: Service, effect: string): Promise<void> {
  await runBeside(service, ['rm', '-f', gateOf(service, effect)], { effect });
  // The unit's own time-out would count the wait at the gate.
  await poll(async () => (await showUnit(service)).subState !== 'condition', 5);
  const remove = [
    'sh',
    '-c',
    'rm -f "$0" && { rmdir "$(dirname "$0")" 2>/dev/null || :; }',
    dropInOf(service, effect),
  ];
  await runBeside(service, remove, { effect });
  await systemctl(service, ['daemon-reload'], effect);
}

/** Whether the unit is still held by this effect, as it is until `release`. */
export function isHeld(service: Service, effect: string): boolean {
  return existsSync(gateOf(service, effect));
}

/** Under /run, so that a reboot removes it, and named to sort after the unit's other drop-ins. */
function dropInOf({ unit, user }: Service, effect: string): string {
  return `${user ? `/run/user/${user.uid}/systemd/user` : '/run/systemd/system'}/${unit}.d/zz-gremlins-${effect}.conf`;
}

function gateOf({ unit, user }: Service, effect: string): string {
  return `${user ? `/run/user/${user.uid}` : '/run'}/gremlins-${effect}-${unit.replace(/\W/g, '_')}.gate`;
}
