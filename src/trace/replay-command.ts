import { showCommand } from '../host/processes/launch.ts';

export interface Judged {
  reset?: string;
  check?: string;
  checkTimeout?: string;
  /** The one after `--`. */
  command?: readonly string[];
  allowCommands?: boolean;
}

/** What to type to repeat a run. */
export function replayCommand(
  trace: string,
  { reset, check, checkTimeout, command, allowCommands }: Judged = {},
): string {
  const option = (name: string, value?: string): string[] => (value === undefined ? [] : [name, value]);
  return showCommand([
    ...['gremlins', 'replay', trace, ...(allowCommands ? ['--allow-commands'] : [])],
    ...[...option('--reset', reset), ...option('--check', check), ...option('--check-timeout', checkTimeout)],
    ...(command ? ['--', ...command] : []),
  ]);
}
