import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { InputError, messageOf, SkipError, UndoError } from '../core/errors.ts';
import type { RunEvent } from '../core/events.ts';
import { isTraced, type Scope } from '../core/scope.ts';
import { missedBy } from '../core/trigger.ts';
import { validate } from '../core/validate.ts';
import { openStateFolder } from '../healing/state-folder.ts';
import { showCommand } from '../host/processes/launch.ts';
import { seedSchema } from '../run/bare.ts';
import { writeLog } from '../run/log.ts';
import { chooseSeed, Run } from '../run/run.ts';
import { Tally } from '../run/tally.ts';
import { withSeal } from '../trace/claims.ts';
import { checkOutput, saveFile } from '../trace/save.ts';
import { TraceWriter } from '../trace/write.ts';
import type { ShellCommand } from '../verdict/commands.ts';
import type { Verdict } from '../verdict/events.ts';
import { exportedFaults, type Module } from './modules.ts';
import { type Log, type LogFormat, openLog } from './output.ts';
import { onSignals, SIGNALS, statusFor, takeSignals, untilSignalled } from './signals.ts';
import { printSummary } from './summary.ts';

/** The options of every command that injects, as commander gives them. */
export interface SessionOptions {
  seed?: string;
  trace?: string;
  check?: string;
  checkTimeout?: string;
  junit?: string;
  logFormat: LogFormat;
}

export interface Session extends SessionOptions {
  modules?: Module[];
  /** A daemon is meant to be stopped by a signal, and fails only if it tried faults and none took hold. */
  daemon?: boolean;
  /** Seconds after which it stops, successfully. */
  limit?: number;
  /** The command after `--`, which a replay needs again. */
  trailing?: string[];
  /** Its targets end with the command, so a replay would find none. */
  ephemeral?: boolean;
  /** Further options for the command that replays it. */
  replayOptions?: string[];
  /** From `judgesOf`, for a command that leaves the folder in which its options were given. */
  judges?: Judges;
}

export interface Judges {
  check?: ShellCommand;
  junit?: string;
}

export function withSessionOptions(command: Command): Command {
  return withVerdictOptions(
    command.option('--seed <n>', 'make the same decisions as an earlier run (default: chosen and printed)'),
  );
}

export function withVerdictOptions(command: Command): Command {
  return command
    .option('--trace <file>', 'where to write the trace (default: the state folder)')
    .option('--check <command>', 'a shell command to run once all has healed; the run fails if it does')
    .option('--check-timeout <duration>', 'how long that may take (default: 10m)')
    .option('--junit <file>', 'also write the verdict as JUnit XML')
    .addOption(logFormatOption());
}

export function logFormatOption(): Option {
  return new Option('--log-format <format>', 'of the log and the summary')
    .choices(['text', 'json'])
    .default('text');
}

export function seedOf({ seed }: SessionOptions): number {
  return seed === undefined ? chooseSeed() : validate('--seed', seedSchema, seed);
}

/** Checks `--check` and `--junit`, before anything is changed. */
export async function judgesOf({ check, checkTimeout, junit, trace }: SessionOptions): Promise<Judges> {
  if (junit !== undefined) checkOutput('--junit', junit, [trace]);
  if (check === undefined) return { junit: junit && resolve(junit) };
  const { shellCommand } = await import('../verdict/commands.ts');
  return { junit: junit && resolve(junit), check: await shellCommand('--check', check, checkTimeout) };
}

/** Runs `body` as a command: with a log, a trace, signals, a verdict and a summary. Returns the exit status. */
export async function runSession(
  session: Session,
  body: (root: Scope, run: Run) => unknown,
): Promise<number> {
  const { modules = [], logFormat } = session;
  const seed = seedOf(session);
  const judges = session.judges ?? (await judgesOf(session));
  const junit = judges.junit ? new (await import('../verdict/junit.ts')).JUnit() : undefined;
  const folder = openStateFolder();
  const run = new Run(folder, seed, exportedFaults(modules));
  const log = openLog({ format: logFormat });
  const header = {
    run: run.id,
    seed,
    modules: modules.map(({ source }) => source),
    directory: process.cwd(),
  };
  const trace = new TraceWriter({ folder, file: session.trace, header, warn: log.warn });
  const tally = new Tally();
  let replayable = false;
  run.subscribe((event) => {
    trace.write(withSeal(event, header, folder));
    tally.add(event);
    junit?.add(event);
    log.event(event);
    replayable ||= givesReplayWork(event);
  });

  const signals = takeSignals(run, log.warn);
  log.info(`seed ${seed}`);
  await run.execute((root) => {
    if (session.limit !== undefined)
      root.clock.sleep(session.limit, root.signal).then(
        () => run.stop('time'),
        () => {},
      );
    return body(root, run);
  });

  const { skipped, failed } = tally.total;
  if (session.daemon && !tally.tookHold && skipped + failed > 0 && run.stoppedBy !== 'heal')
    run.fail(new Error('faults were tried, but none took hold'));
  if (session.trailing && run.stoppedBy === 'time')
    run.fail(new Error('--for ran out before the command had finished'));
  const error = run.failure?.error;
  if (error instanceof UndoError)
    log.error(
      'injection has stopped, and that change still stands. See: gremlins status. Try again with: gremlins heal',
    );
  else if (error instanceof SkipError && !isTraced(error)) run.record('', missedBy(error));
  else if (run.failure && !isTraced(error)) log.error(messageOf(error));

  let status = error instanceof InputError && !tally.tookHold ? 2 : exitStatus(run, session);
  let check: Verdict | undefined;
  // Nothing is left to interrupt, and a signal must not cost the end of the trace and the summary.
  const stopIgnoring = onSignals(() => {});
  signals.release();
  if (judges.check && status <= 1) {
    const command = judges.check;
    const interruption = await untilSignalled(async (signal) => {
      check = await judge(run, command, { signal, log, trace: resolve(trace.path), logFormat });
    }, signals.isNew);
    if (interruption) log.warn('the check was interrupted, so there is no verdict');
    status = interruption ? statusFor(interruption) : exitStatus(run, session);
  }
  run.record('', { type: 'finish', status, error: run.failure && messageOf(run.failure.error) });
  log.close();
  trace.close();

  const replay =
    status === 1 && replayable && !session.ephemeral ? replayCommand(trace.path, session) : undefined;
  const result = { seed, trace: trace.path, replay };
  printSummary(tally, { ...result, status, check }, logFormat);
  try {
    if (junit) saveFile(judges.junit as string, junit.render(tally, result));
  } catch (failure) {
    log.error(messageOf(failure));
    return status || 1;
  } finally {
    stopIgnoring();
  }
  return status;
}

async function judge(
  run: Run,
  check: ShellCommand,
  { log, logFormat, ...rest }: { signal: AbortSignal; log: Log; trace: string; logFormat: LogFormat },
): Promise<Verdict> {
  const { runCheck } = await import('../verdict/commands.ts');
  log.info(`all has healed; checking with: ${check.line}`);
  const event = await runCheck(check, { ...rest, echo: logFormat === 'text' ? writeLog : undefined });
  run.record('', event);
  // Raw output would break a log of JSON lines.
  if (logFormat === 'json' && event.output) log.info(event.output);
  if (event.verdict !== 'passed') {
    const error = new Error(`the check ${event.error}`);
    log.error(error.message);
    run.fail(error);
  }
  return event.verdict;
}

function givesReplayWork(event: RunEvent): boolean {
  if (event.type === 'start') return event.builtin === undefined && event.export !== undefined;
  if (event.type === 'applied') return event.effect !== 'proxy-rule';
  return event.type === 'unhealthy' || event.type === 'check';
}

function replayCommand(
  trace: string,
  { check, checkTimeout, replayOptions = [], trailing }: Session,
): string {
  return showCommand([
    ...['gremlins', 'replay', trace, ...replayOptions],
    ...(check === undefined ? [] : ['--check', check]),
    ...(checkTimeout === undefined ? [] : ['--check-timeout', checkTimeout]),
    ...(trailing ? ['--', ...trailing] : []),
  ]);
}

function exitStatus({ failure, stoppedBy }: Run, { daemon }: Session): number {
  if (failure) return failure.error instanceof UndoError ? 3 : 1;
  const signal = SIGNALS.find((name) => name === stoppedBy);
  return signal && !daemon ? statusFor(signal) : 0;
}
