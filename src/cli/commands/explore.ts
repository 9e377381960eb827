import type { Command } from 'commander';
import { formatDuration } from '../../core/duration.ts';
import { seedSchema, validate } from '../../core/validate.ts';
import type { ExploreResult } from '../../explore/index.ts';
import { ORDERLY, search } from '../../explore/search.ts';
import { showCommand } from '../../host/commands/launch.ts';
import { table } from '../../run/log.ts';
import { describeJudgement } from '../../run/verdict.ts';
import { operate } from '../operator.ts';
import { logFormatOption } from '../options.ts';

import type { LogFormat } from '../output.ts';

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
    .addOption(logFormatOption())
    .action((config: string, options: { seed?: string; out?: string; logFormat: LogFormat }) =>
      operate(options, async (operator) => {
        const seed = validate('--seed', seedSchema.optional(), options.seed);
        const result = await search(config, { seed, out: options.out }, operator);
        return { status: result.status, json: result, lines: summaryOf(result) };
      }),
    );
}

function summaryOf(result: ExploreResult): string[] {
  const { seed, out, iterations, steps, seconds, faults, failure, status } = result;
  const effort = `${steps} steps in ${formatDuration(seconds)}`;
  const strikes = table(
    Object.entries(faults).map(([name, count]) => [name, `${count} struck`]),
    '  ',
  );
  if (!failure)
    return [
      status === 0 ? `passed: ${iterations} iterations, ${effort}` : describeJudgement(result),
      ...strikes,
      `seed: ${seed}`,
      `trace: ${out}/trace.jsonl`,
    ];
  return [
    iterations === 0
      ? `failed in ${ORDERLY}: ${failure.reason}. Nothing was explored: mend the config, the check or the system first`
      : `failed in iteration ${iterations}, after ${effort}: ${failure.reason}`,
    ...failure.output.map((line) => `  ${line}`),
    `reproduced: ${failure.replays > 0 ? `${failure.reproduced} of ${failure.replays} replays` : 'not measured'}`,
    `seed: ${seed}`,
    `logs: ${out}`,
    `trace: ${failure.trace}`,
    `replay: ${showCommand(['gremlins', 'replay', failure.trace])}`,
  ];
}
