import { constants } from 'node:os';
import { type Command, Option } from 'commander';
import { formatDuration } from '../core/duration.ts';
import { messageOf, UndoError } from '../core/errors.ts';
import { isTraced, type Scope } from '../core/scope.ts';
import { validate } from '../core/validate.ts';
import { openStateFolder } from '../healing/state-folder.ts';
import { seedSchema } from '../run/bare.ts';
import { describeMeasures } from '../run/log.ts';
import { chooseSeed, Run } from '../run/run.ts';
import { Tally } from '../run/tally.ts';
import { TraceWriter } from '../trace/write.ts';
import { exportedFaults, type Module } from './modules.ts';
import { type LogFormat, openLog, print, printJson, table } from './output.ts';

/** The options of every command that injects, as commander gives them. */
export interface SessionOptions {
  seed?: string;
  trace?: string;
  logFormat: LogFormat;
}

export interface Session extends SessionOptions {
  modules?: Module[];
  /** A daemon is meant to be stopped by a signal, and fails only if it tried faults and none took hold. */
  daemon?: boolean;
  /** Seconds after which it stops, successfully. */
  limit?: number;
}

export const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

export function withSessionOptions(command: Command): Command {
  return command
    .option('--seed <n>', 'make the same decisions as an earlier run (default: chosen and printed)')
    .option('--trace <file>', 'where to write the trace (default: the state folder)')
    .addOption(
      new Option('--log-format <format>', 'of the log and the summary')
        .choices(['text', 'json'])
        .default('text'),
    );
}

export function seedOf({ seed }: SessionOptions): number {
  return seed === undefined ? chooseSeed() : validate('--seed', seedSchema, seed);
}

/** Runs `body` as a command: with a log, a trace, signals and a summary. Returns the exit status. */
export async function runSession(
  session: Session,
  body: (root: Scope, run: Run) => unknown,
): Promise<number> {
  const { modules = [], logFormat } = session;
  const seed = seedOf(session);
  const folder = openStateFolder();
  const run = new Run(folder, seed, exportedFaults(modules));
  const log = openLog({ format: logFormat });
  const header = { run: run.id, seed, modules: modules.map(({ source }) => source) };
  const trace = new TraceWriter({ folder, file: session.trace, header, warn: log.warn });
  const tally = new Tally();
  run.subscribe((event) => {
    trace.write(event);
    tally.add(event);
    log.event(event);
  });

  const release = takeSignals(run, log.warn);
  log.info(`seed ${seed}`);
  await run.execute((root) => {
    if (session.limit !== undefined)
      root.clock.sleep(session.limit, root.signal).then(
        () => run.stop('time'),
        () => {},
      );
    return body(root, run);
  });
  release();

  if (
    session.daemon &&
    !tally.tookHold &&
    tally.total.skipped + tally.total.failed > 0 &&
    run.stoppedBy !== 'heal'
  ) {
    run.fail(new Error('faults were tried, but none took hold'));
  }
  const error = run.failure?.error;
  if (error instanceof UndoError)
    log.error(
      'injection has stopped, and that change still stands. See: gremlins status. Try again with: gremlins heal',
    );
  else if (run.failure && !isTraced(error)) log.error(messageOf(error));
  const status = exitStatus(run, session);
  run.record('', { type: 'finish', status, error: run.failure && messageOf(error) });
  log.close();
  trace.close();
  printSummary(tally, { seed, trace: trace.path, status }, logFormat);
  return status;
}

function exitStatus({ failure, stoppedBy }: Run, { daemon }: Session): number {
  if (failure) return failure.error instanceof UndoError ? 3 : 1;
  const signal = SIGNALS.find((name) => name === stoppedBy);
  return signal && !daemon ? 128 + constants.signals[signal] : 0;
}

/** Returns the function that gives them back. */
function takeSignals(run: Run, warn: (message: string) => void): () => void {
  let firstAt: number | undefined;
  const onSignal = (signal: NodeJS.Signals): void => {
    firstAt ??= run.clock.now();
    run.stop(signal);
    // A terminal, sudo and npm may each pass on the same Ctrl-C.
    const waited = run.clock.now() - firstAt;
    if (signal !== 'SIGINT' || waited < 1) return;
    warn(`still undoing after ${formatDuration(waited)}; the watchdog will finish it. See: gremlins status`);
    process.exit(130);
  };
  const onError = (error: unknown): void => run.fail(error);
  for (const signal of SIGNALS) process.on(signal, onSignal);
  process.on('uncaughtException', onError);
  // Keeps the process alive while a user's function waits for nothing but its signal.
  const keepAlive = setInterval(() => {}, 2 ** 30);
  return () => {
    for (const signal of SIGNALS) process.off(signal, onSignal);
    process.off('uncaughtException', onError);
    clearInterval(keepAlive);
  };
}

function printSummary(
  { total, faults }: Tally,
  result: { seed: number; trace: string; status: number },
  format: LogFormat,
): void {
  if (format === 'json') {
    printJson({ ...total, faults: Object.fromEntries(faults), ...result });
    return;
  }
  const rows = [...faults].map(([name, count]) => [
    name,
    (['run', 'skipped', 'failed'] as const)
      .flatMap((column) => (count[column] > 0 ? `${count[column]} ${column}` : []))
      .join(', '),
    `${count.hit.join(', ')}${describeMeasures(count.measures)}`,
  ]);
  print(
    `faults: ${total.run} run, ${total.skipped} skipped, ${total.failed} failed`,
    ...table(rows, '  '),
    `seed: ${result.seed}`,
    `trace: ${result.trace}`,
  );
}
