import type { Command } from 'commander';
import { kindOf, type ReplayOptions } from '../../replay/kinds.ts';
import { operate } from '../operator.ts';
import { ALLOW_COMMANDS, moduleOption, withVerdictOptions } from '../options.ts';
import type { LogFormat } from '../output.ts';

export function declareReplay(program: Command, trailing: string[] | undefined): void {
  const command = program
    .command('replay')
    .description('inject the faults of a trace again, at their recorded offsets')
    .usage('TRACE [options] [-- COMMAND...]')
    .argument('<trace>')
    .addOption(moduleOption())
    .option('--allow-commands', ALLOW_COMMANDS)
    .option('--dry-run', 'list every step, and change nothing');
  withVerdictOptions(command).action((file: string, options: ReplayOptions & { logFormat: LogFormat }) =>
    operate(options, (operator) => kindOf(file).replay(file, { ...options, trailing }, operator)),
  );
}
