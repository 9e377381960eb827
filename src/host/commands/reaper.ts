import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { OWN_NAME } from '../self.ts';
import { HELPER, requireTool, toolPath } from './tools.ts';

/**
 * Each line is the process groups, and the pids, that are alive. When the pipe closes, however its owner ended, they
 * are killed with their descendants, and then all that bears the mark: what had left its group, or was started too
 * late to be listed. What another gremlins has started is left alone, as its watchdog has healing to do.
 */
const SCRIPT = `trap '' HUP INT QUIT TERM
while read -r line; do alive=$line; done
[ "$alive" != released ] || exit
end() {
  kill -STOP "$1" || return
  [ "$(<"/proc/$1/comm")" = ${OWN_NAME} ] || for child in $(cat "/proc/$1/task/"*/children); do end "$child"; done
  kill -KILL "$1"
}
for each in $alive; do if ((each > 0)); then end "$each"; else kill -KILL -- "$each"; fi; done
for _ in 1 2 3 4 5; do
  marked=$(grep -lszxF -- "$1" /proc/[0-9]*/environ | cut -d/ -f3)
  [ -z "$3" ] || marked=$(for pid in $marked; do stat=$(<"/proc/$pid/stat"); stat=(\${stat##*) }); [ "\${stat[3]}" != "$3" ] || echo "$pid"; done)
  [ -n "$marked" ] || break
  kill -KILL $marked
  sleep 0.05
done
[ -z "$2" ] || rm -rf -- "$2"`;

const MARK = 'GREMLINS_KEPT_BY';

/** Sees to it that some processes and a folder do not outlive this process, even if that is killed. */
export interface Reaper {
  /** For the processes' environment. */
  mark: Record<string, string>;
  /** A pid, or the negated id of a group, as `kill` takes them. */
  add(target: number): void;
  delete(target: number): void;
  /** Leaves all as it is. */
  release(): void;
  /** Does now what it would do then. */
  finish(): Promise<void>;
}

/** With `session`, the mark counts only there, so that a daemon which has detached is left running. */
export async function startReaper(id: string, folder = '', session?: number): Promise<Reaper> {
  const values = [
    '--norc',
    '--noprofile',
    '-c',
    SCRIPT,
    'gremlins-reaper',
    `${MARK}=${id}`,
    folder,
    String(session ?? ''),
  ];
  const shell = spawn(requireTool('bash'), values, {
    argv0: 'gremlins-reaper',
    cwd: '/',
    env: { PATH: toolPath(), [HELPER]: 'reaper' },
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  await once(shell, 'spawn');
  const exited = once(shell, 'exit');
  shell.stdin.on('error', () => {});
  const groups = new Set<number>();
  const tell = (): void => void shell.stdin.write(`${[...groups].join(' ')}\n`);
  return {
    mark: { [MARK]: id },
    add: (group) => groups.add(group) && tell(),
    delete: (group) => groups.delete(group) && tell(),
    release: () => void shell.stdin.end('released\n'),
    async finish() {
      shell.stdin.end();
      await exited;
    },
  };
}
