import { type Command, Option } from 'commander';
import { InputError } from '../../core/errors.ts';
import { suggest } from '../../core/suggest.ts';
import { type InjectOptions, runExpressions } from '../../run/inject.ts';
import { operate } from '../operator.ts';
import { collect, moduleOption, withSessionOptions } from '../options.ts';
import type { LogFormat } from '../output.ts';

const EXAMPLES = `
Examples:
  gremlins demo
  gremlins -f 'faults.pauseDaemons(["etcd"], 5)' --dry-run
  gremlins -m gremlins.profiles.hbase -f hbase.rs_pause
  gremlins -m ./mine.ts -f mine.db_kill -f mine.db_pause
  gremlins -m ./mine.ts -f db_pause -- npm test
  gremlins -p hbase --for 8h --seed 42 --check ./verify.sh

Exit status: 0 passed; 1 something failed; 2 bad usage or input, nothing changed;
3 something could not be healed; 125 no verdict; 128 + N cut short by signal N.`;

export function declareInject(program: Command, trailing: string[] | undefined): void {
  program
    .usage(
      '[-m MODULE]... (-f FAULT... [-- COMMAND...] | -p PROFILE) [options]\n       gremlins <command> [options]',
    )
    .addOption(moduleOption())
    .option(
      '-f, --fault <expression...>',
      'run the faults in order and exit, or hold them while COMMAND runs',
    )
    .option('-p, --profile <expression>', 'run a profile until stopped', collect)
    .option('--for <duration>', 'stop after this long, such as 90s or 8h')
    .addOption(
      new Option(
        '--until <time>',
        "stop when this host's clock next shows that time, such as 06:00",
      ).conflicts('for'),
    )
    .option('--fail-fast', 'stop a profile at the first fault that fails')
    .option('--dry-run', 'name the real pids, ports and rules, and change nothing');
  withSessionOptions(program)
    .allowExcessArguments()
    .helpCommand(true)
    .addHelpText('after', EXAMPLES)
    .hook('preSubcommand', (_program, command) => {
      command.allowExcessArguments(false);
      passOptionsOn(program, command);
    })
    .action(async (options: InjectOptions & { logFormat: LogFormat }) => {
      const [word] = program.args;
      if (word !== undefined)
        throw new InputError(
          `there is no command ${word}. ${suggest(
            word,
            program.commands.map((each) => each.name()),
          )}`,
        );
      if (!options.fault && !options.profile && !options.importModule && !trailing)
        program.help({ error: true });
      await operate(options, (operator) => runExpressions(options, operator, trailing));
    });
}

/** `gremlins -m x list` means `gremlins list -m x`, and `gremlins --dry-run heal` must not heal. */
function passOptionsOn(program: Command, command: Command): void {
  for (const option of program.options) {
    const key = option.attributeName();
    if (program.getOptionValueSource(key) !== 'cli') continue;
    if (!command.options.some(({ long }) => long === option.long))
      throw new InputError(`gremlins ${command.name()} does not take ${option.long}`);
    command.setOptionValueWithSource(key, program.getOptionValue(key), 'cli');
  }
}
