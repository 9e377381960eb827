import { basename } from 'node:path';
import type { Events, Measures, Outcome, RunEvent } from '../core/events.ts';
import { redact } from '../core/redact.ts';
import { replayCommand } from '../run/summary.ts';
import { type Count, entryOf } from '../run/tally.ts';
import { enclosing, readEvents, readHeader } from '../trace/read.ts';
import type { TraceHeader } from '../trace/write.ts';

export interface RunSummary {
  file: string;
  header: TraceHeader;
  /** What its lanes are called. */
  node: string;
  /** Seconds from the start of the earliest run, by the hosts' wall clocks. */
  offset: number;
  length: number;
  finish?: Events['finish'];
  check?: Events['check'];
  replay: string;
}

/** One fault from its start to its end, in the time of all runs. */
export interface FaultSummary {
  name: string;
  from: number;
  to: number;
  /** Missing if the trace stops first. */
  outcome?: Outcome;
  error?: string;
  effects: {
    node: string;
    id: string;
    summary: string;
    hits: string[];
    from: number;
    to?: number;
    permanent?: boolean;
  }[];
  measures: Measures;
  /** Seconds from its end to health, if a check says. Null if health never came. */
  recovery?: number | null;
}

export interface Group extends Count {
  hits: string[];
  slowestRecovery?: number;
}

export interface ProbeSummary {
  tries: number;
  failures: number;
  slowest: number;
  longestOutage: number;
}

/** For a page, which needs more than totals. */
export interface Details {
  /** Its `recovery` may be set later. */
  fault(fault: FaultSummary, run: RunSummary): void;
  event(event: RunEvent, run: RunSummary): void;
}

export interface Summary {
  runs: RunSummary[];
  groups: Map<string, Group>;
  probes: Map<string, ProbeSummary>;
}

const HITS_KEPT = 5;
/** Ended faults that wait to be given their time to recover. */
const WAITING_KEPT = 100;

/** Totals over the traces, in memory that does not grow with their events. */
export function summarize(
  files: readonly string[],
  warn: (message: string) => void,
  details?: Details,
): Summary {
  const summary: Summary = { runs: runsIn(files), groups: new Map(), probes: new Map() };
  for (const run of summary.runs) readRun(run, summary, warn, details);
  return summary;
}

/** `etcd (pid 12)` is the same target after a restart. */
export function targetOf(label: string): string {
  return label.replace(/ \(pid \d+[^()]*\)$/, '');
}

export function probeName({ runs }: Pick<Summary, 'runs'>, run: RunSummary, probe: string): string {
  return runs.length > 1 ? `${run.node}: ${probe}` : probe;
}

function runsIn(files: readonly string[]): RunSummary[] {
  const byRun = new Map<string, { file: string; header: TraceHeader }>();
  for (const file of files) {
    const header = readHeader(file);
    // The parts of one run are read together, whichever of them are named.
    byRun.set(JSON.stringify([header.host, header.run, header.startedAt]), { file, header });
  }
  const runs = [...byRun.values()];
  const first = Math.min(...runs.map(({ header }) => Date.parse(header.startedAt)));
  return runs.map(({ file, header }) => {
    const twins = runs.filter((other) => other.header.host === header.host);
    const namesakes = twins.filter((other) => basename(other.file) === basename(file));
    const node = twins.length > 1 ? (namesakes.length > 1 ? file : basename(file, '.jsonl')) : header.host;
    const offset = (Date.parse(header.startedAt) - first) / 1000;
    return { file, header, node, offset, length: 0, replay: '' };
  });
}

function readRun(
  run: RunSummary,
  summary: Summary,
  warn: (message: string) => void,
  details?: Details,
): void {
  const open = new Map<string, FaultSummary>();
  const failingSince = new Map<ProbeSummary, number>();
  let command: string[] | undefined;
  let waiting: { path: string; fault: FaultSummary }[] = [];
  const groupOf = (name: string): Group =>
    entryOf(summary.groups, name, { run: 0, skipped: 0, failed: 0, hits: [] });
  const recover = ({ fault }: { fault: FaultSummary }, seconds: number | null): void => {
    fault.recovery = seconds;
    const group = groupOf(fault.name);
    if (seconds !== null) group.slowestRecovery = Math.max(group.slowestRecovery ?? 0, seconds);
  };
  const close = (fault: FaultSummary): void => {
    const group = groupOf(fault.name);
    if (fault.outcome === 'skipped' || fault.outcome === 'failed') group[fault.outcome]++;
    else if (fault.outcome === 'ok' || fault.effects.length > 0) group.run++;
    const hits = fault.effects.flatMap((effect) => effect.hits.map(targetOf));
    group.hits = [...new Set([...group.hits, ...hits])].slice(-HITS_KEPT);
    details?.fault(fault, run);
  };

  for (const { event: written } of readEvents(run.file, warn)) {
    const event = withoutPasswords(written);
    const at = run.offset + event.at;
    run.length = Math.max(run.length, event.at);
    details?.event(event, run);
    const fault = open.get(event.path);
    const owner = (): FaultSummary | undefined => fault ?? enclosing(open, event.path);
    if (event.type === 'start')
      open.set(event.path, { name: event.name, from: at, to: at, effects: [], measures: {} });
    else if (event.type === 'applied') {
      const { id, summary: text, permanent, hits, node = run.node } = event;
      owner()?.effects.push({
        node: `${node}`,
        id,
        summary: text,
        hits: hits.map(({ label }) => label),
        from: at,
        permanent,
      });
    } else if (event.type === 'reverted') {
      const { effects = [], measures = {} } = owner() ?? {};
      const effect = effects.findLast(({ id }) => id === event.id);
      if (effect) effect.to = at;
      for (const [name, value] of Object.entries(event.measures ?? {}))
        measures[name] =
          name === 'downtime' ? Math.max(measures[name] ?? 0, value) : (measures[name] ?? 0) + value;
    } else if (fault && event.type === 'end') {
      open.delete(event.path);
      if (event.inner) continue;
      close(Object.assign(fault, { to: at, outcome: event.outcome, error: event.error }));
      if (fault.outcome !== 'skipped')
        waiting = [...waiting.slice(1 - WAITING_KEPT), { path: event.path, fault }];
    } else if (event.type === 'probe') {
      const name = probeName(summary, run, event.probe);
      const probe = entryOf(summary.probes, name, { tries: 0, failures: 0, slowest: 0, longestOutage: 0 });
      const tries = 1 + (event.omitted ?? 0);
      probe.tries += tries;
      const since = failingSince.get(probe) ?? (event.ok ? undefined : at - event.latency);
      if (since !== undefined) probe.longestOutage = Math.max(probe.longestOutage, at - since);
      if (!event.ok) {
        probe.failures += tries;
        failingSince.set(probe, since as number);
        continue;
      }
      probe.slowest = Math.max(probe.slowest, event.latency);
      // Without whenHealthy, a fault has recovered when the last probe that failed across its end passes.
      if (failingSince.delete(probe))
        for (const each of waiting) if (each.fault.to >= (since as number)) recover(each, at - each.fault.to);
    } else if (event.type === 'recovered' || (event.type === 'unhealthy' && event.period === undefined)) {
      const isInside = ({ path }: { path: string }): boolean =>
        event.path === '' || path.startsWith(`${event.path}/`);
      for (const each of waiting.filter(isInside))
        recover(each, event.type === 'recovered' ? event.after : null);
      waiting = waiting.filter((each) => !isInside(each));
    } else if (event.type === 'finish') run.finish = event;
    else if (event.type === 'check') run.check = event;
    else if (event.type === 'command') command = event.command;
  }
  run.replay = replayCommand(run.file, { reset: run.header.reset, check: run.check?.command, command });
  for (const fault of open.values()) close(Object.assign(fault, { to: run.offset + run.length }));
}

/** A trace may hold passwords, which a report must not. */
function withoutPasswords(event: RunEvent): RunEvent {
  for (const key of ['probe', 'summary', 'error', 'message', 'reason', 'output']) {
    const text = (event as Record<string, unknown>)[key];
    if (typeof text === 'string') Object.assign(event, { [key]: redact(text) });
  }
  return event;
}
