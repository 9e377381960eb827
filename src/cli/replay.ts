import type { Command } from 'commander';
import { moduleOption } from './inject.ts';
import { type SessionOptions, withVerdictOptions } from './session.ts';

export interface ReplayOptions extends SessionOptions {
  importModule?: string[];
  allowCommands?: boolean;
  dryRun?: boolean;
}

export const ALLOW_COMMANDS = "also run the commands and modules of a trace that is not this user's own";

export function declareReplay(program: Command, trailing: string[] | undefined): void {
  const command = program
    .command('replay')
    .description('inject the faults of a trace again, at their recorded offsets')
    .usage('TRACE [options] [-- COMMAND...]')
    .argument('<trace>')
    .addOption(moduleOption())
    .option('--allow-commands', ALLOW_COMMANDS)
    .option('--dry-run', 'list every step, and change nothing');
  withVerdictOptions(command).action(async (file: string, options: ReplayOptions) => {
    const { replayTrace } = await import('./replaying.ts');
    process.exitCode = await replayTrace(file, options, trailing);
  });
}
