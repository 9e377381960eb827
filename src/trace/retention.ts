import { closeSync, openSync, readdirSync, readSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { liveRuns } from '../healing/control.ts';
import { discardFile } from '../host/files.ts';
import { unlessGone } from '../host/proc.ts';

/** A trace in the state folder: what all its parts share, and in that its run. */
export const KEPT_NAME = /^(\d{8}T\d{6}Z-(\w+))(-\d+)?\.jsonl$/;

/** What the traces in the state folder may take. A file that the user names has no limit. */
export const TRACE_LIMITS = { fileBytes: 64 * 2 ** 20, folderBytes: 256 * 2 ** 20, files: 200 };

export type TraceLimits = typeof TRACE_LIMITS;

/** The share of the folder in which a failed run's trace gives way only to newer failures. */
const FOR_FAILURES = 0.5;

interface Kept {
  run: string;
  parts: { path: string; size: number; mtimeMs: number }[];
}

/** Makes room for one more file. A run goes with all its parts or not at all, and a live one never. */
export function prune(folder: string, limits: TraceLimits): void {
  const live = new Set(liveRuns(folder).map(({ id }) => id));
  const runs = keptIn(folder);
  const used = { bytes: 0, files: 0 };
  const keep = ({ parts }: Kept, most: typeof used): boolean => {
    const bytes = parts.reduce((sum, { size }) => sum + size, used.bytes);
    const files = used.files + parts.length;
    return bytes <= most.bytes && files <= most.files && Boolean(Object.assign(used, { bytes, files }));
  };
  const always = { bytes: Infinity, files: Infinity };
  const forFailures = { bytes: limits.folderBytes * FOR_FAILURES, files: limits.files * FOR_FAILURES };
  const failures = runs.filter((each) => !live.has(each.run) && hasFailed(each));
  const kept = new Set([
    ...failures.filter((each, index) => keep(each, index === 0 ? always : forFailures)),
    ...runs.filter((each) => live.has(each.run) && keep(each, always)),
  ]);
  const forAll = { bytes: limits.folderBytes - limits.fileBytes, files: limits.files - 1 };
  for (const each of runs)
    if (!kept.has(each) && !keep(each, forAll)) for (const { path } of each.parts) discardFile(path);
}

/** Newest first, as are the parts of each. */
function keptIn(folder: string): Kept[] {
  const runs = new Map<string, Kept>();
  const files = readdirSync(join(folder, 'traces')).flatMap((name) => {
    const [, , run, part = '-1'] = name.match(KEPT_NAME) ?? [];
    const path = join(folder, 'traces', name);
    const stats = run && statSync(path, { throwIfNoEntry: false });
    return stats ? { run, path, size: stats.size, mtimeMs: stats.mtimeMs, age: Number(part) } : [];
  });
  for (const { run, ...part } of files.sort((a, b) => b.mtimeMs - a.mtimeMs || a.age - b.age))
    if (!runs.get(run)?.parts.push(part)) runs.set(run, { run, parts: [part] });
  return [...runs.values()];
}

function hasFailed({ parts: [last] }: Kept): boolean {
  const descriptor = last && unlessGone(() => openSync(last.path, 'r'));
  if (!last || descriptor === undefined) return false;
  const end = Buffer.alloc(2 ** 14);
  const size = readSync(descriptor, end, 0, end.length, Math.max(0, last.size - end.length));
  closeSync(descriptor);
  return /"type":"finish","status":[13][,}]/.test(end.toString('latin1', 0, size));
}
