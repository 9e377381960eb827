import { showCommand } from '../host/commands/launch.ts';
import { describeMeasures, table } from './log.ts';
import type { Operator, Result } from './operator.ts';
import { judgesOf, type SessionOptions, seedOf } from './options.ts';
import { type Body, runSession, type Session } from './session.ts';
import { describeCount } from './tally.ts';
import { describeJudgement, verdictOf } from './verdict.ts';

/** A session as a command's options describe it, which ends with a summary. */
export async function runSummarized(
  options: SessionOptions & Omit<Session, 'seed' | 'trace'>,
  operator: Operator,
  body: Body<unknown>,
): Promise<Result> {
  const seed = seedOf(options);
  const judges = options.judges ?? (await judgesOf(options));
  const again = (trace: string): string => replayCommand(trace, { ...options, command: options.trailing });
  const ending = await runSession({ replay: again, ...options, seed, judges }, operator, body);
  const { status, reason, trace, replay } = ending;
  if (trace === undefined) return { status };
  const { total, faults } = ending.tally;
  const check = ending.check?.verdict;
  const rows = [...faults].map(([name, count]) => [
    name,
    describeCount(count),
    `${count.hit.join(', ')}${describeMeasures(count.measures)}`,
  ]);
  const verdict = verdictOf(status);
  return {
    status,
    json: {
      ...total,
      faults: Object.fromEntries(faults),
      status,
      reason,
      seed,
      trace,
      replay,
      check,
      verdict,
    },
    lines: [
      `faults: ${describeCount(total, true)}`,
      ...table(rows, '  '),
      ...(check ? [`check: ${check}`] : []),
      describeJudgement(ending),
      `seed: ${seed}`,
      `trace: ${trace}`,
      ...(replay ? [`replay: ${replay}`] : []),
    ],
  };
}

export interface Judged {
  reset?: string;
  check?: string;
  checkTimeout?: string;
  /** The one after `--`. */
  command?: readonly string[];
  allowCommands?: boolean;
}

/** What to type to repeat a run. */
export function replayCommand(
  trace: string,
  { reset, check, checkTimeout, command, allowCommands }: Judged = {},
): string {
  const option = (name: string, value?: string): string[] => (value === undefined ? [] : [name, value]);
  return showCommand([
    ...['gremlins', 'replay', trace, ...(allowCommands ? ['--allow-commands'] : [])],
    ...[...option('--reset', reset), ...option('--check', check), ...option('--check-timeout', checkTimeout)],
    ...(command ? ['--', ...command] : []),
  ]);
}
