import { aborted } from '../core/clock.ts';
import type { Context } from '../core/context.ts';
import { InputError } from '../core/errors.ts';
import { newId } from '../healing/journal.ts';
import { environmentOf, isAlive, listProcesses, type Process, readProcess } from '../host/proc.ts';
import { endProcesses } from '../host/processes/command.ts';
import { ProcessTable } from '../host/processes/find.ts';
import { startKeeper } from '../host/processes/keeper.ts';
import { showCommand } from '../host/processes/launch.ts';
import { findProgram } from '../host/tools.ts';

/** Checks the command after `--` now, and returns what runs it on the user's terminal and fails if it fails. */
export function foreground(command: readonly string[]): (ctx: Context) => Promise<void> {
  const [program, ...values] = command;
  if (!program) throw new InputError('expected a command after --');
  if (!findProgram(program, process.env.PATH ?? '', process.cwd())) {
    throw new InputError(`the command after -- was not found, or is not executable: ${program}`);
  }
  return async function command({ signal, scope }) {
    const { execa } = await import('execa');
    const keeper = await startKeeper(newId(), undefined, readProcess(process.pid)?.session);
    const [mark] = Object.entries(keeper.mark).map((entry) => entry.join('='));
    scope.defer(keeper.release);
    signal.throwIfAborted();
    scope.record({ type: 'command', command: [program, ...values] });
    const child = execa(program, values, { stdio: 'inherit', reject: false, env: keeper.mark });
    keeper.add(child.pid as number);
    const leader = readProcess(child.pid as number);
    let ending: Promise<void> | undefined;
    const end = (): void => {
      // It shares gremlins' process group, to keep the terminal, so its children are looked up one by one.
      const family =
        leader && isAlive(leader) ? [leader, ...new ProcessTable().descendantsOf(leader.pid)] : [];
      // One that is born after that look loses its parent, and is then known only by what it inherited.
      const isMember = ({ pid, start, session }: Process): boolean =>
        family.some((member) => member.pid === pid && member.start === start) ||
        (session === leader?.session && environmentOf(pid).includes(mark as string));
      ending = endProcesses(() => listProcesses().filter(isMember), 1.5);
    };
    signal.addEventListener('abort', end);
    const result = await child;
    keeper.delete(child.pid as number);
    signal.removeEventListener('abort', end);
    await ending;
    // Ctrl-C reaches the command and gremlins together, and either may see it first.
    if (result.failed)
      await Promise.race([aborted(signal), new Promise((resolve) => setTimeout(resolve, 20))]);
    signal.throwIfAborted();
    if (!result.failed) return;
    throw new Error(
      `${showCommand([program, ...values])} ${result.signal ? `was ended by ${result.signal}` : `exited with status ${result.exitCode}`}`,
    );
  };
}
