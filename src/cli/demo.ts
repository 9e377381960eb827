import { type Command, Option } from 'commander';
import { formatDuration, period } from '../core/duration.ts';
import { runProfile } from '../core/trigger.ts';
import { validate } from '../core/validate.ts';
import { runTool } from '../host/tools.ts';
import { openLog, print, printJson } from './output.ts';
import { runSession, type SessionOptions, withSessionOptions } from './session.ts';

interface Options extends SessionOptions {
  for: string;
  buggy?: boolean;
  isolated?: boolean;
}

export function declareDemo(program: Command): void {
  const command = program
    .command('demo')
    .description('break a small bundled three-node store, and count the writes that it lost')
    .option('--for <duration>', 'how long it runs', '20s')
    .option('--buggy', 'have the store acknowledge writes too early, so that kills lose some')
    .addOption(new Option('--isolated').hideHelp());
  withSessionOptions(command).action(async (options: Options) => {
    process.exitCode = await demo(options);
  });
}

async function demo(options: Options): Promise<number> {
  const { buggy = false, isolated = false, logFormat } = options;
  const limit = validate('--for', period, options.for);
  const log = openLog({ format: logFormat, timed: false });
  if (isolated) await runTool(['ip', 'link', 'set', 'lo', 'up']);
  else {
    const { obstacleToCuts, rerunIsolated } = await import('../demo/isolation.ts');
    const obstacle = await obstacleToCuts();
    if (!obstacle) return rerunIsolated();
    log.warn(`this demo has no network cuts: ${obstacle}`);
  }
  const kinds = isolated
    ? 'kills, pauses and, in a private network namespace, network cuts'
    : 'kills and pauses';
  log.info(`a client writes to a three-node store for ${formatDuration(limit)}, under ${kinds}`);

  const { runDemo } = await import('../demo/run.ts');
  const { status, acknowledged, lost } = await runDemo({ buggy, cuts: isolated }, (profile, trace, verify) =>
    runSession({ trace, ...options, limit, verify, daemon: true, ephemeral: true }, (root) =>
      runProfile(root, profile),
    ),
  );
  if (logFormat === 'json') printJson({ acknowledged, lost });
  else print(`writes: ${acknowledged} acknowledged, ${lost} lost`);
  if (!buggy && lost === 0) log.info('to see a store that does lose writes, add --buggy');
  return status;
}
