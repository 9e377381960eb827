import type { Context } from '../../core/context.ts';
import { InputError } from '../../core/errors.ts';
import { newId } from '../../healing/journal.ts';
import { Child } from '../../host/commands/child.ts';
import { showCommand } from '../../host/commands/launch.ts';
import { startReaper } from '../../host/commands/reaper.ts';
import { endProcesses } from '../../host/commands/session.ts';
import { findProgram } from '../../host/commands/tools.ts';
import { environmentOf, isAmong, listProcesses, type Process, readProcess } from '../../host/proc.ts';

/** Checks the command after `--` now, and returns what runs it on the user's terminal and fails if it fails. */
export function foreground(line: readonly string[]): (ctx: Context) => Promise<void> {
  const [program] = line;
  if (!program) throw new InputError('expected a command after --');
  if (!findProgram(program, process.env.PATH ?? '', process.cwd())) {
    throw new InputError(`the command after -- was not found, or is not executable: ${program}`);
  }
  return async function command({ signal, scope }) {
    const ownSession = readProcess(process.pid)?.session;
    const reaper = await startReaper(newId(), undefined, ownSession);
    const [mark] = Object.entries(reaper.mark).map((entry) => entry.join('='));
    scope.defer(reaper.release);
    signal.throwIfAborted();
    scope.record({ type: 'command', command: [...line] });
    const child = new Child(line, { reaper });
    const failure = await child.wait(signal, () => {
      const family = child.family();
      // One that is born after that look loses its parent, and is then known only by what it inherited.
      const isMember = (each: Process): boolean =>
        isAmong(each, family) ||
        (each.session === ownSession && environmentOf(each.pid).includes(mark as string));
      return endProcesses(() => listProcesses().filter(isMember), 1.5);
    });
    if (!failure) return;
    // Ctrl-C reaches the command and gremlins together, and either may see it first.
    await scope.clock.sleep(0.02, signal);
    throw new Error(`${showCommand(line)} ${failure}`);
  };
}
