import { closeSync, fstatSync, openSync, readSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { after, systemClock } from '../../core/clock.ts';
import { formatDuration, period } from '../../core/duration.ts';
import { InputError } from '../../core/errors.ts';
import type { Events } from '../../core/events.ts';
import { redact } from '../../core/redact.ts';
import { validate } from '../../core/validate.ts';
import { Child, type ChildOptions } from '../../host/commands/child.ts';

import { INCONCLUSIVE } from '../verdict.ts';

/** A `--check` or `--reset`. It comes from the operator's own command line, so it is a line for the shell. */
export interface ShellCommand {
  option: string;
  line: string;
  directory: string;
  timeout: number;
}

const OUTPUT_KEPT = 4000;

/** Refuses a slip now, not after eight hours of faults. */
export async function shellCommand(option: string, line: string, timeout = '10m'): Promise<ShellCommand> {
  const seconds = validate('--check-timeout', period, timeout);
  if (line.trim() === '') throw new InputError(`${option}: expected a shell command, got nothing`);
  const syntax = await execa('/bin/sh', ['-n', '-c', '--', line], { reject: false });
  if (syntax.failed) throw new InputError(`${option} ${redact(line)}: ${syntax.stderr}`);
  const program = line.match(/^\s*([\w./-]+)(\s+[^\s(]|\s*$)/)?.[1];
  const lookUp = 'case $0 in */*) [ -f "$0" ] && [ -x "$0" ];; *) command -v -- "$0";; esac';
  if (program && (await execa('/bin/sh', ['-c', lookUp, program], { reject: false })).failed)
    throw new InputError(`${option}: ${program} was not found, or is not executable`);
  return { option, line, directory: process.cwd(), timeout: seconds };
}

/** Runs the check, and gives its event. `echo` gets its output as it comes. Throws if the signal aborts. */
export async function runCheck(
  check: ShellCommand,
  { signal, trace, echo }: { signal: AbortSignal; trace: string; echo?(text: string): void },
): Promise<{ type: 'check' } & Events['check']> {
  const began = systemClock.now();
  let output = '';
  const { status, failure } = await runLine(check, signal, {
    env: { ...process.env, GREMLINS_TRACE: trace },
    output(text) {
      echo?.(redact(text, check.line));
      output = (output + text).slice(-OUTPUT_KEPT);
    },
  });
  return {
    type: 'check',
    command: check.line,
    verdict: status === INCONCLUSIVE ? 'inconclusive' : failure ? 'failed' : 'passed',
    error: failure,
    took: Math.round((systemClock.now() - began) * 1e3) / 1e3,
    output: redact(output, check.line),
  };
}

/** Throws, with the end of its output, if it fails. */
export async function runReset(reset: ShellCommand, folder: string, signal: AbortSignal): Promise<void> {
  // Not a pipe: the daemons that it starts would die of SIGPIPE once gremlins had gone.
  const file = join(folder, `reset.${process.pid}`);
  const descriptor = openSync(file, 'a+', 0o600);
  rmSync(file);
  try {
    const { failure } = await runLine(reset, signal, { output: descriptor });
    if (!failure) return;
    const tail = Buffer.alloc(OUTPUT_KEPT / 4);
    const size = readSync(
      descriptor,
      tail,
      0,
      tail.length,
      Math.max(0, fstatSync(descriptor).size - tail.length),
    );
    const output = tail.toString('utf8', 0, size).trim();
    throw new Error(`the reset ${failure}${output && `: ${redact(output, reset.line)}`}`);
  } finally {
    closeSync(descriptor);
  }
}

async function runLine(
  { line, directory, timeout }: ShellCommand,
  signal: AbortSignal,
  options: ChildOptions,
): Promise<{ status: number | null; failure?: string }> {
  signal.throwIfAborted();
  const child = new Child(['/bin/sh', '-c', '--', line], { ...options, cwd: directory });
  const over = new AbortController();
  after(timeout, over.signal, () => void child.kill());
  const failure = await child.wait(signal).finally(() => over.abort());
  const late = `did not finish within ${formatDuration(timeout)} (see --check-timeout)`;
  return { status: child.status, failure: child.killed ? late : failure };
}
