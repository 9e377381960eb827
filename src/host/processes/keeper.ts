import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { HELPER, requireTool, toolPath } from '../tools.ts';

/**
 * Each line is the process groups that are alive. When the pipe closes, however its owner ended, they are
 * killed, and then all that bears the mark: what had left its group, or was started too late to be listed.
 */
const SCRIPT = `trap '' HUP INT QUIT TERM
while read -r line; do groups=$line; done
for group in $groups; do kill -KILL -- "-$group"; done
for _ in 1 2 3 4 5; do
  marked=$(grep -lszxF -- "$1" /proc/[0-9]*/environ | cut -d/ -f3)
  [ -n "$marked" ] || break
  kill -KILL $marked
  sleep 0.05
done
rm -rf -- "$2"`;

const MARK = 'GREMLINS_KEPT_BY';

/** Sees to it that some processes and a folder do not outlive this process, even if that is killed. */
export interface Keeper {
  /** For the processes' environment. */
  mark: Record<string, string>;
  add(group: number): void;
  delete(group: number): void;
  /** Does now what it would do then. */
  finish(): Promise<void>;
}

export async function startKeeper(id: string, folder: string): Promise<Keeper> {
  const values = ['--norc', '--noprofile', '-c', SCRIPT, 'gremlins-keeper', `${MARK}=${id}`, folder];
  const shell = spawn(requireTool('bash'), values, {
    argv0: 'gremlins-keeper',
    cwd: '/',
    env: { PATH: toolPath(), [HELPER]: 'keeper' },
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
    async finish() {
      shell.stdin.end();
      await exited;
    },
  };
}
