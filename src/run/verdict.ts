import { constants } from 'node:os';
import { InputError, messageOf, UndoError } from '../core/errors.ts';
import type { Verdict } from '../trace/events.ts';
import type { Run } from './run.ts';
import type { Tally } from './tally.ts';

/** As for `git bisect run`. */
export const INCONCLUSIVE = 125;

/** How a run ended. Its exit status, its JUnit file, its summary and its report all show this. */
export interface Judgement {
  status: number;
  /** Missing for a pass. */
  reason?: string;
}

/** What a run was asked for. */
export interface Goal {
  /** It has no end of its own, so that being stopped is how it ends. */
  endless?: boolean;
  /** It goes on past a fault that has no target. */
  daemon?: boolean;
  /** It holds its faults for a command. */
  command?: boolean;
  /** It has no fault of its own to run, as an agent or a probe alone has none. */
  passive?: boolean;
}

type Ending = Pick<Run, 'failure' | 'stoppedBy' | 'wasHalted'>;

/** The one place that decides a verdict. A failure outranks an interruption, and a pass is what is left. */
export function judge({ failure, stoppedBy, wasHalted }: Ending, tally: Tally, goal: Goal): Judgement {
  const failed = (reason: string): Judgement => ({ status: 1, reason });
  const unknown = (reason: string): Judgement => ({ status: INCONCLUSIVE, reason });
  if (failure) {
    const { error } = failure;
    if (error instanceof UndoError) return { status: 3, reason: error.message };
    return { status: error instanceof InputError && !tally.tookHold ? 2 : 1, reason: messageOf(error) };
  }
  const { failed: failures, skipped } = tally.total;
  if (failures > 0)
    return failed(`${tally.firstFailure}${failures > 1 ? ` (and ${failures - 1} more failed)` : ''}`);

  if (stoppedBy && stoppedBy !== 'time' && !goal.endless) {
    if (stoppedBy === 'heal')
      return unknown('the run was cut short by gremlins heal or halt, or by the loss of its state folder');
    const signal = constants.signals[stoppedBy as NodeJS.Signals];
    return signal
      ? { status: 128 + signal, reason: `the run was cut short by ${stoppedBy}` }
      : unknown('the run was cut short');
  }
  if (goal.daemon && !tally.tookHold && skipped > 0 && stoppedBy !== 'heal')
    return failed('faults were tried, but none took hold');
  if (goal.command && stoppedBy === 'time') return failed('--for ran out before the command had finished');
  if (tally.doubt !== undefined) return unknown(tally.doubt);
  if (wasHalted && !goal.endless) return unknown('injection was halted during the run');
  if (stoppedBy === 'time' && !goal.passive && !tally.began)
    return unknown('--for ran out before any fault had run');
  if (tally.tested && tally.onlyIdleRules)
    return unknown('none of the rules ever matched, so nothing was tested under a fault');
  return { status: 0 };
}

export function verdictOf(status: number): Verdict {
  if (status === 0) return 'passed';
  return status === 1 || status === 3 ? 'failed' : 'inconclusive';
}

/** Such as `no verdict: the run was cut short by SIGINT`. */
export function describeJudgement({ status, reason }: Judgement): string {
  const word = { passed: 'passed', failed: 'failed', inconclusive: 'no verdict' }[verdictOf(status)];
  return reason === undefined ? word : `${word}: ${reason}`;
}
