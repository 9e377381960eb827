import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';

export interface GroupOptions {
  signal: AbortSignal;
  env?: Record<string, string>;
  cwd?: string;
  /** Takes what it prints: a function, or a file's descriptor, which a daemon that it starts may keep. */
  output: ((text: string) => void) | number;
}

/** How long the last output may take to arrive, when something that was left running holds the pipe open. */
const DRAIN_MS = 200;

/** Runs a command in its own process group. If the signal aborts first, kills the group and throws. */
export async function runInGroup(
  [program, ...values]: readonly string[],
  { signal, env, cwd, output }: GroupOptions,
): Promise<{ status?: number; failure?: string }> {
  const { execa } = await import('execa');
  signal.throwIfAborted();
  const stream = (typeof output === 'number' ? output : 'pipe') as 'pipe';
  const child = execa(program as string, values, {
    stdio: ['ignore', stream, stream],
    env,
    cwd,
    detached: true,
    buffer: false,
    reject: false,
  });
  const { pid } = child;
  if (pid === undefined) return { failure: `could not be started: ${(await child).originalMessage}` };
  if (typeof output === 'function')
    for (const each of [child.stdout, child.stderr]) each.setEncoding('utf8').on('data', output);

  const kill = (): void => void process.kill(-pid, 'SIGKILL');
  signal.addEventListener('abort', kill);
  const [status, killedBy] = await once(child, 'exit');
  signal.removeEventListener('abort', kill);
  signal.throwIfAborted();
  await Promise.race([child, setTimeout(DRAIN_MS, undefined, { ref: false })]);
  if (status === 0) return { status };
  return { status, failure: killedBy ? `was ended by ${killedBy}` : `exited with status ${status}` };
}
