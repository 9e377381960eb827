import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { messageOf, SkipError, UndoError } from '../core/errors.ts';
import type { RunEvent } from '../core/events.ts';
import { redact } from '../core/redact.ts';
import { isTraced, type Scope } from '../core/scope.ts';
import { missedBy } from '../core/trigger.ts';
import { validate } from '../core/validate.ts';
import { openStateFolder } from '../healing/state-folder.ts';
import { flushLog, writeLog } from '../host/stderr.ts';
import { seedSchema } from '../run/bare.ts';
import { chooseSeed, Run } from '../run/run.ts';
import { Tally } from '../run/tally.ts';
import { withSeal } from '../trace/claims.ts';
import { replayCommand } from '../trace/replay-command.ts';
import { checkOutput, checkReplaceable, saveFile } from '../trace/save.ts';
import { TraceWriter } from '../trace/write.ts';
import type { ShellCommand } from '../verdict/commands.ts';
import type { Verdict } from '../verdict/events.ts';
import { describeJudgement, type Goal, INCONCLUSIVE, type Judgement, judge } from '../verdict/verdict.ts';
import { exportedFaults, type Module } from './modules.ts';
import { type Log, type LogFormat, openLog } from './output.ts';
import { onSignals, takeSignals, untilSignalled } from './signals.ts';
import { printSummary } from './summary.ts';

/** The options of every command that injects, as commander gives them. */
export interface SessionOptions {
  seed?: string;
  trace?: string;
  check?: string;
  reset?: string;
  checkTimeout?: string;
  junit?: string;
  logFormat: LogFormat;
}

export interface Session extends SessionOptions, Pick<Goal, 'daemon' | 'passive'> {
  modules?: Module[];
  /** Those of the command line that made something which a replay must find again. */
  expressions?: string[];
  /** Seconds after which it stops, successfully. */
  limit?: number;
  /** The command after `--`, which a replay needs again. */
  trailing?: string[];
  /** Its targets end with the command, so a replay would find none. */
  ephemeral?: boolean;
  /** A check of its own, which throws if the system is wrong. */
  verify?(): Promise<void>;
  /** From `judgesOf`, for a command that leaves the folder in which its options were given. */
  judges?: Judges;
}

export interface Judges {
  check?: ShellCommand;
  reset?: ShellCommand;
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
    .option('--reset <command>', 'a shell command that first brings the system to its starting state')
    .option('--check <command>', 'a shell command to run once all has healed; the run fails if it does')
    .option('--check-timeout <duration>', 'how long the check and the reset may each take (default: 10m)')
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

/** Checks `--check`, `--reset`, `--junit` and `--trace`, before anything is changed. */
export async function judgesOf({
  check,
  reset,
  checkTimeout,
  junit,
  trace,
}: Omit<SessionOptions, 'logFormat'>): Promise<Judges> {
  if (junit !== undefined) checkOutput('--junit', junit, 'junit', [trace]);
  if (trace !== undefined) checkReplaceable('--trace', trace, 'trace');
  const judges: Judges = { junit: junit && resolve(junit) };
  if (check === undefined && reset === undefined) return judges;
  const { shellCommand } = await import('../verdict/commands.ts');
  if (check !== undefined) judges.check = await shellCommand('--check', check, checkTimeout);
  if (reset !== undefined) judges.reset = await shellCommand('--reset', reset, checkTimeout);
  return judges;
}

/** Runs `body` as a command: with a log, a trace, signals, a verdict and a summary. Returns the exit status. */
export async function runSession(
  session: Session,
  body: (root: Scope, run: Run) => unknown,
): Promise<number> {
  const { modules = [], logFormat, daemon, passive, limit, trailing } = session;
  const seed = seedOf(session);
  const judges = session.judges ?? (await judgesOf(session));
  const junit = judges.junit ? new (await import('../verdict/junit.ts')).JUnit() : undefined;
  const folder = openStateFolder();
  const log = openLog({ format: logFormat });
  const tally = new Tally();
  const saveJunit = (judgement: Judgement, properties: { trace?: string; replay?: string } = {}): void =>
    junit && saveFile(judges.junit as string, junit.render(judgement, tally, { seed, ...properties }));
  // If this run is killed, an earlier one's pass must not be left standing.
  saveJunit({ status: INCONCLUSIVE, reason: 'the run was killed, or is still going' });
  const obstacle = judges.reset && (await tryReset(judges.reset, folder));

  const run = new Run(folder, seed, exportedFaults(modules));
  const header = {
    run: run.id,
    seed,
    modules: modules.map(({ source }) => source),
    expressions: session.expressions?.length ? session.expressions : undefined,
    directory: process.cwd(),
    reset: judges.reset?.line,
  };
  const trace = new TraceWriter({ folder, file: session.trace, header, warn: log.warn });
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
  if (typeof obstacle === 'string') run.stop(obstacle);
  else if (obstacle) run.fail(obstacle);
  else {
    await run.execute((root) => {
      if (limit !== undefined)
        root.clock.sleep(limit, root.signal).then(
          () => run.stop('time'),
          () => {},
        );
      return body(root, run);
    });
  }

  const error = run.failure?.error;
  if (error instanceof UndoError)
    log.error(
      'injection has stopped, and that change still stands. See: gremlins status. Try again with: gremlins heal',
    );
  else if (error instanceof SkipError && !isTraced(error)) run.record('', missedBy(error));
  else if (run.failure && !isTraced(error)) log.error(messageOf(error));

  const goal: Goal = { daemon, passive, endless: daemon && limit === undefined, command: Boolean(trailing) };
  let judgement = judge(run, tally, goal);
  let check: Verdict | undefined;
  // Nothing is left to interrupt, and a signal must not cost the end of the trace and the summary.
  const stopIgnoring = onSignals(() => {});
  signals.release();
  const { status } = judgement;
  if (!obstacle && status !== 2 && status !== 3 && (daemon || status <= INCONCLUSIVE)) {
    await session.verify?.().catch((failure: unknown) => run.fail(failure));
    const interruption = await untilSignalled(async (signal) => {
      if (judges.check)
        check = await runJudge(run, judges.check, { signal, log, trace: resolve(trace.path), logFormat });
    }, signals.isNew);
    if (interruption) run.stoppedBy = interruption;
    judgement = judge(run, tally, { ...goal, endless: goal.endless && !interruption });
  }

  const replay =
    judgement.status === 1 && replayable && !session.ephemeral
      ? replayCommand(trace.path, { ...session, command: trailing })
      : undefined;
  try {
    saveJunit(judgement, { trace: trace.path, replay });
  } catch (failure) {
    log.error(messageOf(failure));
    run.fail(failure);
    judgement = judge(run, tally, goal);
  }
  run.record('', { type: 'finish', status: judgement.status, error: judgement.reason });
  if (judgement.status > 3) log.warn(describeJudgement(judgement));
  else if (judgement.reason !== undefined && !run.failure) log.error(judgement.reason);
  log.close();
  const isKept = trace.close(judgement.status === 2);
  await flushLog();
  if (isKept) printSummary(tally, { ...judgement, seed, trace: trace.path, replay, check }, logFormat);
  stopIgnoring();
  return judgement.status;
}

/** Gives the signal that ended it, or its failure. */
async function tryReset(reset: ShellCommand, folder: string): Promise<NodeJS.Signals | Error | undefined> {
  const { runReset } = await import('../verdict/commands.ts');
  return untilSignalled((signal) => runReset(reset, folder, signal)).catch((error: Error) => error);
}

async function runJudge(
  run: Run,
  check: ShellCommand,
  { log, logFormat, ...rest }: { signal: AbortSignal; log: Log; trace: string; logFormat: LogFormat },
): Promise<Verdict> {
  const { runCheck } = await import('../verdict/commands.ts');
  log.info(`all has healed; checking with: ${redact(check.line)}`);
  const event = await runCheck(check, { ...rest, echo: logFormat === 'text' ? writeLog : undefined });
  run.record('', event);
  // Raw output would break a log of JSON lines.
  if (logFormat === 'json' && event.output) log.info(event.output);
  const reason = `the check ${event.error}`;
  if (event.verdict === 'inconclusive')
    run.record('', { type: 'inconclusive', reason: `${reason}: it cannot tell` });
  if (event.verdict === 'failed') {
    log.error(reason);
    run.fail(new Error(reason));
  }
  return event.verdict;
}

function givesReplayWork(event: RunEvent): boolean {
  if (event.type === 'start') return event.builtin === undefined && event.export !== undefined;
  return ['applied', 'unhealthy', 'check'].includes(event.type);
}
