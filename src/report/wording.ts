import { formatDuration } from '../core/duration.ts';
import { redact } from '../core/redact.ts';
import { table } from '../run/log.ts';
import { describeCount } from '../run/tally.ts';
import { verdictOf } from '../run/verdict.ts';
import type { Group, ProbeSummary, RunSummary, Summary } from './summarize.ts';

// The sentences that the page and the text summary share.

export interface Headline {
  tone: 'passed' | 'failed' | 'unknown';
  title: string;
  reasons: string[];
}

export function headlineOf(runs: readonly RunSummary[]): Headline {
  const named = (run: RunSummary, text: string): string =>
    redact(runs.length > 1 ? `${run.node}: ${text}` : text);
  const failed = runs.filter(({ finish }) => finish && verdictOf(finish.status) === 'failed');
  if (failed.length > 0) {
    const standing = failed.some(({ finish }) => finish?.status === 3);
    const reasons = failed.map((run) => named(run, run.finish?.error ?? `exit status ${run.finish?.status}`));
    return { tone: 'failed', title: standing ? 'Failed, and not healed' : 'Failed', reasons };
  }
  const unfinished = runs.filter(({ finish }) => finish?.status !== 0);
  if (unfinished.length > 0) {
    const why = ({ finish }: RunSummary): string =>
      finish
        ? (finish.error ?? 'the run was interrupted')
        : 'the trace stops early: the run was killed, or is still going';
    return { tone: 'unknown', title: 'No verdict', reasons: unfinished.map((run) => named(run, why(run))) };
  }
  const checked = runs.filter(({ check }) => check);
  const reasons = checked.map((run) => named(run, `the check passed: ${redact(run.check?.command ?? '')}`));
  return {
    tone: 'passed',
    title: 'Passed',
    reasons: checked.length > 0 ? reasons : ['nothing failed; no --check was run'],
  };
}

export function describeRun({ file, header: { host, startedAt, seed, shrunk }, length }: RunSummary): string {
  const repeats = shrunk?.of ? `, reproduced ${shrunk.failed} of ${shrunk.of} times` : '';
  const origin = shrunk ? `, shrunk from ${shrunk.from} faults${repeats}` : '';
  return `${file}: ${formatDuration(length)} on ${host} from ${startedAt}, seed ${seed}${origin}`;
}

export function counted(groups: ReadonlyMap<string, Group>): string {
  const total = (column: 'run' | 'skipped' | 'failed'): string =>
    `${[...groups.values()].reduce((sum, group) => sum + group[column], 0)} ${column}`;
  return `faults: ${total('run')}, ${total('skipped')}, ${total('failed')}`;
}

export function describeGroup(group: Group): string[] {
  return [
    describeCount(group),
    group.slowestRecovery === undefined ? '' : `recovered within ${formatDuration(group.slowestRecovery)}`,
    group.hits.join(', '),
  ];
}

export function describeProbe({ tries, failures, slowest, longestOutage }: ProbeSummary): string {
  return [
    `${failures} of ${tries} tries failed`,
    ...(failures > 0 ? [`longest outage ${formatDuration(longestOutage)}`] : []),
    ...(failures < tries ? [`slowest answer ${formatDuration(slowest)}`] : []),
  ].join(', ');
}

export function summaryLines({ runs, groups, probes }: Summary): string[] {
  const { title, reasons } = headlineOf(runs);
  return [
    title,
    ...reasons.map((reason) => `  ${reason}`),
    ...runs.flatMap((run) => [
      describeRun(run),
      ...(run.check?.output.trim() ? run.check.output.trim().split('\n').slice(-10) : []).map(
        (line) => `  | ${line}`,
      ),
    ]),
    counted(groups),
    ...table(
      [...groups].map(([name, group]) => [name, ...describeGroup(group)]),
      '  ',
    ),
    ...[...probes].map(([name, probe]) => `probe ${name}: ${describeProbe(probe)}`),
    ...runs.map(({ replay }) => `replay: ${replay}`),
  ];
}
