import { InputError } from '../core/errors.ts';
import { summarize } from '../report/summarize.ts';
import { renderReport } from '../report/timeline.ts';
import { summaryLines } from '../report/wording.ts';
import type { Operator, Result } from '../run/operator.ts';
import type { SessionOptions } from '../run/options.ts';
import { readHeader } from '../trace/read.ts';
import { checkOutput, saveFile } from '../trace/save.ts';
import { replayRun } from './runs/replay.ts';
import { trialsOf } from './runs/trials.ts';
import { schedules } from './schedules.ts';
import type { ShrinkTask } from './shrink-trace.ts';

export interface ReplayOptions extends SessionOptions {
  importModule?: string[];
  allowCommands?: boolean;
  dryRun?: boolean;
  /** The command after `--`. */
  trailing?: string[];
}

type Warn = (message: string) => void;

/** All that differs between kinds of trace. The header, the reader, seals and the search for a cause are shared. */
export interface TraceKind {
  replay(file: string, options: ReplayOptions, operator: Operator): Promise<Result>;
  /** Reads and vouches for the trace, and says what the shrinker may take from it. */
  shrinkTask(file: string, options: ReplayOptions, operator: Operator): Promise<ShrinkTask<unknown>>;
  summary(files: string[], warn: Warn): string[];
  page(files: string[], warn: Warn): string;
}

export function kindOf(file: string): TraceKind {
  return readHeader(file).kind === 'explore' ? schedules : runs;
}

/** The summary of some traces, or with `out`, the line that names their page. */
export function reportTraces(files: string[], out: string | undefined, warn: Warn): string[] {
  const kinds = files.map(kindOf);
  // One that cannot merge traces refuses them.
  const kind = kinds.find((each) => each !== runs) ?? runs;
  if (out === undefined) return kind.summary(files, warn);
  if (out.endsWith('.jsonl') && !files.includes(out))
    throw new InputError(`--out ${out}: expected the name of a page, such as report.html`);
  checkOutput('--out', out, 'page', files);
  saveFile(out, kind.page(files, warn));
  return [`report: ${out}`];
}

/** The trace of a run of faults. Each part is loaded when it is called. */
const runs: TraceKind = {
  replay: (file, options, operator) => replayRun(file, options, operator),
  shrinkTask: (file, options, operator) => trialsOf(file, options, operator),
  summary: (files, warn) => summaryLines(summarize(files, warn)),
  page: (files, warn) => renderReport(files, warn),
};
