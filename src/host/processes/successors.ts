import { isEphemeral, listenersOf, portsOf } from '../network/sockets.ts';
import { commandLineOf, environmentOf, type Identity } from '../proc.ts';
import type { Daemon } from './daemon.ts';
import { twinsAmong } from './daemon.ts';
import type { Match } from './find.ts';
import { readPidFile } from './pid-file.ts';

/** Those of its relatives, started since `since`, that are or are about to be this daemon again. */
export function successors(daemon: Daemon, relatives: Match[], since: number, launcher?: Identity): Match[] {
  const recent = relatives.filter(
    ({ leader }) =>
      leader.start >= since &&
      !daemon.members.some(({ pid, start }) => pid === leader.pid && start === leader.start),
  );
  const launched = recent.filter(({ leader }) => leader.session === launcher?.pid);
  if (launched.length > 0) return launched;
  const twins = twinsAmong(recent, daemon);
  return recent.filter((match) => {
    if (holdsPortOf(daemon, match)) return true;
    if (twins.includes(match)) return !isAnotherTwin(daemon, match);
    // A daemon that detaches leaves its launcher's session, and a start command may give it other arguments.
    return launcher !== undefined && match.leader.start >= launcher.start && mayBe(daemon, match);
  });
}

export function holdsPortOf({ ports }: Daemon, match: Match): boolean {
  return ports.length > 0 && listening(match).some((port) => ports.includes(port));
}

/** One of several with the same arguments, which listens elsewhere, and not just because the kernel chose so. */
function isAnotherTwin({ twins, ports, environment }: Daemon, match: Match): boolean {
  if (twins < 2 || ports.length === 0 || listening(match).length === 0) return false;
  return !ports.every(isEphemeral) || environmentOf(match.leader.pid).join('\0') !== environment;
}

/** A daemon with ports is up only once it listens on them, so until then any silent relative may be it. */
function mayBe({ ports, marks: { name, args, pidFile } }: Daemon, match: Match): boolean {
  const { pid } = match.leader;
  if (ports.length > 0 && listening(match).length === 0) return true;
  if (!ports.every(isEphemeral)) return false;
  if (pidFile !== undefined) return pidIn(pidFile) === pid;
  if (args === undefined) return name !== undefined;
  const line = commandLineOf(pid).join(' ').trimEnd();
  return typeof args === 'string' ? line.includes(args) : new RegExp(args.regex, args.flags).test(line);
}

function pidIn(file: string): number | undefined {
  try {
    return readPidFile(file);
  } catch {
    return undefined;
  }
}

function listening({ members }: Match): number[] {
  return portsOf(listenersOf(members.map(({ pid }) => pid)));
}
