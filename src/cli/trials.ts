import { rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { InputError } from '../core/errors.ts';
import type { RunEvent } from '../core/events.ts';
import { isHalted } from '../healing/control.ts';
import { openStateFolder } from '../healing/state-folder.ts';
import { narrate } from '../run/log.ts';
import { Run } from '../run/run.ts';
import { withSeal } from '../trace/claims.ts';
import { readHeader } from '../trace/read.ts';
import { callOf } from '../trace/rebuild.ts';
import { readRecording } from '../trace/recording.ts';
import { replay, type Step } from '../trace/replay.ts';
import { describeSchedule, keyOf, passesOver, type Schedule } from '../trace/schedule.ts';
import { newHeader, type TraceHeader } from '../trace/write.ts';
import { runCheck, runReset, type ShellCommand, shellCommand } from '../verdict/commands.ts';
import type { Verdict } from '../verdict/events.ts';
import { exportedFaults, type Module } from './modules.ts';
import { type Log, openLog } from './output.ts';
import { planReplay } from './replay-plan.ts';
import { titleOf } from './replaying.ts';
import type { ShrinkOptions } from './shrink.ts';
import { outputOf, runShrink } from './shrinking.ts';

interface Bench {
  check: ShellCommand;
  reset?: ShellCommand;
  seed: number;
  modules: Module[];
  log: Log;
}

interface Trial {
  verdict: Verdict;
  header: TraceHeader;
  events: RunEvent[];
}

export async function shrinkTrace(file: string, options: ShrinkOptions): Promise<number> {
  const { seed, kind } = readHeader(file);
  if (kind === 'explore') return (await import('../explore/traces.ts')).shrinkExploration(file, options);
  if (options.check === undefined)
    throw new InputError(
      'shrink needs --check COMMAND, which exits 0 when the system is right, and 1 when not',
    );
  const check = await shellCommand('--check', options.check, options.checkTimeout);
  const reset =
    options.reset === undefined
      ? undefined
      : await shellCommand('--reset', options.reset, options.checkTimeout);
  const log = openLog({ format: options.logFormat });
  const [input, out] = [resolve(file), outputOf(file, options)];
  // The check alone decides a trial.
  const recording = { ...readRecording(file, log.warn), unhealthy: undefined };
  const { schedule: whole, modules } = await planReplay(recording, options, log.warn);
  if (whole.steps.length === 0)
    throw new InputError(
      `${file} holds no fault that took hold and can be repeated, so there is nothing to shrink`,
    );

  const bench = { check, reset, seed, modules, log };
  // The result is the trace of a real failure, so that it can be reported as well as replayed.
  const failures = new WeakMap<Schedule<Step>, Trial>();
  return runShrink<Schedule<Step>>(
    input,
    { ...options, out },
    {
      whole,
      empty: { ...whole, steps: [] },
      passes: passesOver(),
      key: keyOf,
      describe: describeSchedule,
      list: ({ steps }) => steps.map((step) => `${titleOf(step)}: ${callOf(step.recorded)}`),
      replayOptions: [...(reset ? ['--reset', reset.line] : []), '--check', check.line],
      async trial(schedule, signal) {
        const trial = await runTrial(bench, schedule, signal);
        if (trial.verdict === 'failed') failures.set(schedule, trial);
        return trial.verdict;
      },
      render({ best, trials, failed, of }) {
        const { header, events } = failures.get(best) as Trial;
        return linesOf([
          { ...header, reset: reset?.line, shrunk: { from: whole.steps.length, trials, failed, of } },
          ...events,
        ]);
      },
    },
  );
}

async function runTrial(bench: Bench, schedule: Schedule<Step>, signal: AbortSignal): Promise<Trial> {
  const { check, reset, seed, modules, log } = bench;
  const folder = openStateFolder();
  if (isHalted(folder))
    throw new Error('injection is halted on this host. Allow it again with: gremlins resume');
  if (reset) await runReset(reset, folder, signal);

  const run = new Run(folder, seed, exportedFaults(modules));
  const sources = modules.map(({ source }) => source);
  const header = newHeader({ run: run.id, seed, modules: sources, directory: process.cwd() });
  const events: RunEvent[] = [];
  run.subscribe((event) => {
    events.push(withSeal(event, header, folder));
    const line = narrate(event);
    if (line && line.level !== 'info') log.warn(line.message);
  });
  const stop = (): void => run.stop('signal');
  signal.throwIfAborted();
  signal.addEventListener('abort', stop);
  const missed = await run.execute((root) => replay(root, schedule));
  signal.removeEventListener('abort', stop);
  if (run.failure) throw run.failure.error;
  if (run.stoppedBy || !missed) throw new Error('the trial was ended by `gremlins heal`');

  const trace = join(folder, `trial-${run.id}.jsonl`);
  writeFileSync(trace, linesOf([header, ...events]), { mode: 0o600 });
  const result = await runCheck(check, { signal, trace }).finally(() => rmSync(trace, { force: true }));
  run.record('', result);
  run.record('', { type: 'finish', status: 1, error: `the check ${result.error}` });
  // A pass says nothing about faults that did not run.
  const followed = missed.every(({ recorded }) => recorded.outcome === 'failed');
  return {
    verdict: result.verdict === 'passed' && !followed ? 'inconclusive' : result.verdict,
    header,
    events,
  };
}

function linesOf(values: object[]): string {
  return values.map((value) => `${JSON.stringify(value)}\n`).join('');
}
