import { aborted } from '../core/clock.ts';
import type { Context } from '../core/context.ts';
import { InputError } from '../core/errors.ts';
import { showCommand } from '../host/launch.ts';
import { findProgram } from '../host/tools.ts';

/** Checks the command after `--` now, and returns what runs it on the user's terminal and fails if it fails. */
export function foreground(command: readonly string[]): (ctx: Context) => Promise<void> {
  const [program, ...values] = command;
  if (!program) throw new InputError('expected a command after --');
  if (!findProgram(program, process.env.PATH ?? '', process.cwd())) {
    throw new InputError(`the command after -- was not found, or is not executable: ${program}`);
  }
  return async function command({ signal }) {
    const { execa } = await import('execa');
    const result = await execa(program, values, {
      stdio: 'inherit',
      cancelSignal: signal,
      forceKillAfterDelay: 1500,
      reject: false,
    });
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
