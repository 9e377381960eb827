import { type Command, Option } from 'commander';
import type { LogFormat } from './output.ts';

export interface ExploreCommandOptions {
  seed?: string;
  out?: string;
  logFormat: LogFormat;
}

export function declareExplore(program: Command): void {
  program
    .command('explore')
    .description("search the orders of a cluster's messages, and the faults among them, for a failure")
    .argument('<config>', 'a YAML or JSON file, or a module that exports the config')
    .option(
      '--seed <n>',
      "make the same decisions as an earlier run (default: the config's, or chosen and printed)",
    )
    .option('--out <dir>', 'where to leave the traces and logs (default: gremlins-out/seed-N)')
    .addOption(
      new Option('--log-format <format>', 'of the log and the summary')
        .choices(['text', 'json'])
        .default('text'),
    )
    .action(async (config: string, options: ExploreCommandOptions) => {
      const { runExplore } = await import('./exploring.ts');
      process.exitCode = await runExplore(config, options);
    });
}
