import { describeMeasures } from '../run/log.ts';
import type { Tally } from '../run/tally.ts';
import type { Verdict } from '../verdict/events.ts';
import { describeJudgement, type Judgement, verdictOf } from '../verdict/verdict.ts';
import { type LogFormat, print, printJson, table } from './output.ts';

export interface Result extends Judgement {
  seed: number;
  trace: string;
  check?: Verdict;
  /** The command that replays a failed run. */
  replay?: string;
}

export function printSummary({ total, faults }: Tally, result: Result, format: LogFormat): void {
  if (format === 'json') {
    printJson({ ...total, faults: Object.fromEntries(faults), ...result, verdict: verdictOf(result.status) });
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
    ...(result.check ? [`check: ${result.check}`] : []),
    describeJudgement(result),
    `seed: ${result.seed}`,
    `trace: ${result.trace}`,
    ...(result.replay ? [`replay: ${result.replay}`] : []),
  );
}
