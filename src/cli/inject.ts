import { type Command, Option } from 'commander';
import type { Fault, Profile } from '../core/context.ts';
import { period } from '../core/duration.ts';
import { during } from '../core/during.ts';
import { InputError } from '../core/errors.ts';
import { blueprintOf, nameOf } from '../core/fault.ts';
import { all } from '../core/metafaults.ts';
import type { Scope } from '../core/scope.ts';
import { suggest } from '../core/suggest.ts';
import { problemsIn, type Survey, survey, surveyProfile } from '../core/survey.ts';
import { runProfile } from '../core/trigger.ts';
import { validate } from '../core/validate.ts';
import { isHalted } from '../healing/control.ts';
import type { Run } from '../run/run.ts';
import { dryRun } from './dry-run.ts';
import { resolveFault, resolveProfile, traced } from './expressions.ts';
import { foreground } from './foreground.ts';
import { loadModules } from './modules.ts';
import { runSession, type SessionOptions, withSessionOptions } from './session.ts';

interface Options extends SessionOptions {
  importModule?: string[];
  fault?: string[];
  profile?: string[];
  for?: string;
  dryRun?: boolean;
}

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

export function moduleOption(): Option {
  const help = 'load a .ts or .js file, a package, or gremlins.profiles.NAME; may be repeated';
  return new Option('-m, --import-module <module>', help).argParser(collect);
}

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
    .option('--dry-run', 'name the real pids, ports and rules, and change nothing');
  withSessionOptions(program)
    .allowExcessArguments()
    .helpCommand(true)
    .addHelpText('after', EXAMPLES)
    .hook('preSubcommand', (_program, command) => {
      command.allowExcessArguments(false);
      passOptionsOn(program, command);
    })
    .action(async (options: Options) => {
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
      process.exitCode = await inject(options, trailing);
    });
}

async function inject(options: Options, trailing: string[] | undefined): Promise<number> {
  const { fault: faultTexts, profile: profileTexts } = options;
  if (faultTexts && profileTexts)
    throw new InputError('-f runs faults once and -p runs a profile: give one of them, not both');
  if (!faultTexts && !profileTexts)
    throw new InputError('nothing to run: give -f FAULT or -p PROFILE. To see what there is: gremlins list');
  if (profileTexts && trailing)
    throw new InputError('-- COMMAND goes with -f. To end a profile in time, give it --for');
  const limit = options.for === undefined ? undefined : validate('--for', period, options.for);
  const command = trailing && foreground(trailing);
  const modules = await loadModules(options.importModule ?? []);
  const expressions: string[] = [];

  if (profileTexts) {
    const profile: Profile = [];
    for (const text of profileTexts)
      await traced(text, expressions, async () => profile.push(...(await resolveProfile(text, modules))));
    if (options.dryRun) return dryRun({ ...options, modules }, (root) => surveyProfile(root, profile));
    const passive = !profile.some((trigger) => blueprintOf(trigger)?.parts?.length);
    return runSession({ ...options, modules, expressions, limit, passive, daemon: true }, (root, run) =>
      serve(root, run, profile),
    );
  }
  const given: Fault[] = [];
  for (const text of faultTexts as string[])
    await traced(text, expressions, () => given.push(resolveFault(text, modules)));
  const faults = command ? [during(given.length > 1 ? all(...given) : (given[0] as Fault), command)] : given;
  if (options.dryRun) {
    return dryRun({ ...options, modules }, async (root) => {
      const surveys: Survey[] = [];
      for (const fault of faults) surveys.push(await survey(root, fault));
      return surveys;
    });
  }
  return runSession({ ...options, modules, expressions, limit, trailing }, async (root, run) => {
    const waiting = [...faults];
    root.defer(() => {
      if (run.stoppedBy === 'time' && waiting[0])
        root.record({ type: 'inconclusive', reason: `--for ran out before ${nameOf(waiting[0])} had begun` });
    });
    while (waiting.length > 0 && !root.signal.aborted) await root.run(waiting.shift() as Fault);
  });
}

async function serve(root: Scope, run: Run, profile: Profile): Promise<void> {
  run.journal.watchdog.start();
  if (isHalted(run.journal.folder))
    root.log.warn('injection is halted on this host, so every fault is skipped until: gremlins resume');
  const names = new Map<string, Set<string>>();
  for (const { name, problem } of problemsIn(await surveyProfile(root, profile)))
    names.set(problem, (names.get(problem) ?? new Set()).add(name));
  for (const [problem, faults] of names)
    root.log.warn(`${[...faults].join(', ')} could not run now: ${problem}`);
  await runProfile(root, profile);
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

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
