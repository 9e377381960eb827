import type { Command } from 'commander';

export function declareReport(program: Command): void {
  program
    .command('report')
    .description('sum up one or more traces as text, or as one self-contained page')
    .argument('<trace...>')
    .option('--out <file>', 'write an HTML page, which works offline')
    .action(async (files: string[], options: { out?: string }) => {
      const { reportTraces } = await import('./reporting.ts');
      process.exitCode = await reportTraces(files, options);
    });
}
