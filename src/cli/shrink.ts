import type { Command } from 'commander';
import { moduleOption } from './inject.ts';
import type { LogFormat } from './output.ts';
import { ALLOW_COMMANDS } from './replay.ts';
import { logFormatOption } from './session.ts';

export interface ShrinkOptions {
  out?: string;
  check?: string;
  reset?: string;
  checkTimeout?: string;
  importModule?: string[];
  allowCommands?: boolean;
  maxTrials: string;
  retries: string;
  repeat: string;
  for?: string;
  logFormat: LogFormat;
}

export function declareShrink(program: Command): void {
  program
    .command('shrink')
    .description('reduce a failing trace to the fewest and shortest faults that still fail')
    .argument('<trace>')
    .option('--check <command>', 'a shell command that exits 0 for good, 125 for inconclusive, else bad')
    .option(
      '--reset <command>',
      'a shell command that brings the system to its starting state before each trial',
    )
    .option('--out <file>', 'where to keep the best trace (default: TRACE.shrunk.jsonl)')
    .option('--max-trials <n>', 'the budget of trials', '200')
    .option('--for <duration>', 'the budget of time, such as 2h')
    .option('--retries <n>', 'further tries of an inconclusive or flaky trial', '2')
    .option('--repeat <n>', 'runs of the result, to see how often it reproduces', '5')
    .option('--check-timeout <duration>', 'how long the check and the reset may each take (default: 10m)')
    .addOption(moduleOption())
    .option('--allow-commands', ALLOW_COMMANDS)
    .addOption(logFormatOption())
    .action(async (file: string, options: ShrinkOptions) => {
      const { shrinkTrace } = await import('./trials.ts');
      process.exitCode = await shrinkTrace(file, options);
    });
}
