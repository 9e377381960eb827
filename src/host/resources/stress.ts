import { spawn } from 'node:child_process';
import { tmpdir } from 'node:os';
import { poll, systemClock } from '../../core/clock.ts';
import type { EffectContext } from '../../core/effect.ts';
import { listProcesses, type Process } from '../proc.ts';
import { endHelpers, HELPER, helperMark, requireTool, toolPath } from '../tools.ts';

export interface Stress {
  command: string[];
}

/** Seconds that stress-ng may take to get going, on top of the fault's own. */
const START_TIME = 60;

/** Those that this process started, by effect. A healer finds them by their mark. */
const started = new Map<string, { interrupt(): void; ended: Promise<string> }>();

/** stress-ng has a time-out of its own, and so ends even if nobody is left to end it. */
export function stressCommand(values: string[], seconds: number): string[] {
  return [
    requireTool('stress-ng'),
    ...values,
    ...['--timeout', String(Math.ceil(seconds) + START_TIME), '--temp-path', tmpdir()],
    // A new name would overwrite the environment, which holds the mark.
    '--keep-name',
  ];
}

export function startStress({ command }: Stress, { id }: EffectContext): void {
  const child = spawn(command[0] as string, command.slice(1), {
    cwd: '/',
    env: { PATH: toolPath(), [HELPER]: id },
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (chunk) => {
      output = (output + chunk).slice(-500);
    });
  const ended = new Promise<string>((resolve) => {
    child.on('error', ({ message }) => resolve(message));
    child.on('exit', (status, signal) =>
      resolve(signal ?? output.trim().split('\n').at(-1) ?? `status ${status}`),
    );
  });
  started.set(id, { interrupt: () => child.kill('SIGINT'), ended });
}

/** Waits until `isReady` holds of stress-ng's processes, and throws if it ends first. */
export async function awaitStress(
  { id, signal }: EffectContext,
  what: string,
  isReady: (processes: Process[]) => boolean,
  moreSeconds = 0,
): Promise<void> {
  let why: string | undefined;
  started.get(id)?.ended.then((reason) => {
    why = reason;
  });
  const settled = await poll(
    () => why !== undefined || isReady(processesOf(id)),
    START_TIME + moreSeconds,
    signal,
  );
  if (!settled || why !== undefined) throw new Error(`stress-ng did not ${what}${why ? `: ${why}` : ''}`);
}

/** Resolves, with the reason, if stress-ng ends while the fault is held. */
export async function stressEnded({ id, signal }: EffectContext): Promise<string> {
  const why = await started.get(id)?.ended;
  signal.throwIfAborted();
  return why ?? 'it is gone';
}

export async function stopStress({ id }: EffectContext): Promise<void> {
  // Asked politely, it reaps its own workers, which leaves no zombie where pid 1 reaps nothing.
  const own = started.get(id);
  started.delete(id);
  if (own) {
    const patience = new AbortController();
    own.interrupt();
    await Promise.race([own.ended, systemClock.sleep(2, patience.signal)]);
    patience.abort();
  }
  // A worker may be forked while the others are being killed.
  const gone = await poll(() => endHelpers(id).then(() => processesOf(id).length === 0), 30);
  if (!gone) throw new Error('stress-ng is still running');
  await own?.ended;
}

function processesOf(id: string): Process[] {
  return listProcesses().filter(({ comm, pid }) => comm.startsWith('stress-ng') && helperMark(pid) === id);
}
