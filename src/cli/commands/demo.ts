import { type Command, Option } from 'commander';
import { type DemoOptions, runDemo } from '../../system-test/demo/run.ts';

import { operate } from '../operator.ts';
import { withSessionOptions } from '../options.ts';
import type { LogFormat } from '../output.ts';

export function declareDemo(program: Command): void {
  const command = program
    .command('demo')
    .description('break a small bundled three-node store, and count the writes that it lost')
    .option('--for <duration>', 'how long it runs', '20s')
    .option('--buggy', 'have the store acknowledge writes too early, so that kills lose some')
    .addOption(new Option('--isolated').hideHelp());
  withSessionOptions(command).action((options: DemoOptions & { logFormat: LogFormat }) =>
    operate(options, (operator) => runDemo(options, operator)),
  );
}
