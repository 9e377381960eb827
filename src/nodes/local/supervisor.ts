import type { Child } from '../../host/commands/child.ts';
import { HELPER, requireTool } from '../../host/commands/tools.ts';
import { signalName } from '../../host/daemons/signals.ts';
import {
  current,
  type Identity,
  identityOf,
  type Process,
  readProcess,
  sendSignal,
} from '../../host/proc.ts';
import { treeOf } from '../../host/processes/activity.ts';
import type { Launcher } from './launcher.ts';

/** The shell's own word on a child that was killed would only repeat the status. */
const SCRIPT = `unset ${HELPER}
while :; do
  { "$@" 2>&3 3>&-; } 3>&2 2>/dev/null
  echo "--- gremlins: exited with status $?"
  kill -STOP $$
  echo "--- gremlins: started again"
done`;

/**
 * The parent of one daemon in a lab. When the daemon exits, it stops itself, and SIGCONT has it start the daemon
 * again. So whoever undoes a kill needs to know nothing of the daemon's command, user or namespaces.
 */
export class Supervisor {
  readonly identity: Identity;

  /** `outer` are the wrappers of the supervisor, and `inner` those of the daemon. */
  constructor(launch: Launcher, name: string, command: string[], outer: string[], inner: string[]) {
    const wrappers = [
      ...[requireTool('env'), `${HELPER}=supervisor`, ...outer],
      ...[requireTool('bash'), '--norc', '--noprofile', '-c', SCRIPT, 'gremlins-supervisor'],
      // In a session of its own, where a script's `kill 0` does not reach the supervisor.
      ...[requireTool('setsid'), ...inner],
    ];
    const child: Child = launch(name, command, wrappers);
    this.identity = identityOf(readProcess(child.pid as number) as Process);
  }

  get isDown(): boolean {
    return (current(this.identity)?.state ?? 'T') === 'T';
  }

  /** The daemon's, while it runs. */
  get pid(): number | undefined {
    return treeOf([this.identity.pid])[1]?.pid;
  }

  startAgain(): void {
    sendSignal(this.identity, 'SIGCONT');
  }
}

/** How the daemon ended, from the last line of its log. */
export function exitIn(log: string): { status: number; words: string } {
  const status = Number(log.match(/--- gremlins: exited with status (\d+)\n$/)?.[1]);
  const signal = status > 128 && status < 128 + 32 && signalName(status - 128);
  return {
    status,
    words: signal ? `was ended by ${signal}` : `exited${status >= 0 ? ` with status ${status}` : ''}`,
  };
}
