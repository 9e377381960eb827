import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, fstatSync, ftruncateSync, openSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { systemClock } from '../core/clock.ts';
import { attempt } from '../core/errors.ts';
import { HELPER, requireTool, toolPath } from '../host/commands/tools.ts';
import { COMMAND } from '../package.ts';

/**
 * A shell blocked on a pipe costs a fraction of a second Node, and learns at once that its owner died.
 * Each line from the owner is `idle`, or the waits between the times at which its effects fall due.
 * When a wait passes with no newer line, or the pipe closes while not idle, it runs its arguments.
 */
const SCRIPT = `trap '' HUP INT QUIT
waits=() idle=1
while :; do
  read -r \${waits[0]:+-t "\${waits[0]}"} -a line
  case $? in
    0) if [ "\${line[0]}" = idle ]; then waits=() idle=1; else waits=("\${line[@]}") idle=; fi ;;
    1) break ;;
    *) "$@" </dev/null & waits=("\${waits[@]:1}") ;;
  esac
done
[ -n "$idle" ] || exec "$@" </dev/null`;

const LOG_LIMIT = 2 ** 20;

/** The process that heals this one's effects if it dies or hangs. It never keeps this one alive. */
export class Watchdog {
  readonly #folder: string;
  #shell: ChildProcess | undefined;
  #due: number[] | undefined;

  constructor(folder: string) {
    this.#folder = folder;
  }

  start(): void {
    if (this.#shell) return;
    const healer = [process.execPath, COMMAND, 'heal', '--orphans'];
    const bash = requireTool('bash');
    // Not gremlins' own standard error: a blocked terminal or pipe may be why it hangs.
    const log = openSync(join(this.#folder, 'watchdog.log'), 'a', 0o600);
    if (fstatSync(log).size > LOG_LIMIT) ftruncateSync(log);
    const shell = spawn(bash, ['--norc', '--noprofile', '-c', SCRIPT, 'gremlins-watchdog', ...healer], {
      argv0: 'gremlins-watchdog',
      cwd: '/',
      env: { PATH: toolPath(), GREMLINS_STATE_DIR: this.#folder, [HELPER]: 'watchdog' },
      stdio: ['pipe', log, log],
      detached: true,
    });
    closeSync(log);
    shell.on('error', () => {});
    if (shell.pid === undefined) throw new Error('could not start the watchdog, so nothing was changed');
    shell.stdin?.on('error', () => {});
    shell.on('exit', () => this.#replace());
    shell.unref();
    (shell.stdin as Socket).unref();
    this.#shell = shell;
  }

  /** `due` holds monotonic times. Undefined says that nothing is left to heal. */
  expect(due: number[] | undefined): void {
    this.#due = due;
    if (due) this.start();
    let previous = systemClock.now();
    const waits = due
      ?.toSorted((a, b) => a - b)
      .map((time) => {
        const wait = Math.max(time - previous, 0.01);
        previous += wait;
        return wait.toFixed(3);
      });
    this.#shell?.stdin?.write(`${waits?.join(' ') ?? 'idle'}\n`);
  }

  stop(): void {
    this.#shell?.removeAllListeners('exit').stdin?.end();
    this.#shell = undefined;
  }

  #replace(): void {
    this.#shell = undefined;
    // The next effect tries again, and fails before it changes anything.
    attempt(() => this.expect(this.#due));
  }
}
