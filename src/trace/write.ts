import {
  closeSync,
  ftruncateSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { InputError, messageOf } from '../core/errors.ts';
import type { RunEvent } from '../core/events.ts';
import { liveRuns } from '../healing/control.ts';
import { VERSION } from '../package.ts';

export const TRACE_FORMAT = 'gremlins-trace';
export const TRACE_VERSION = 1;

/** The first line of a trace. */
export interface TraceHeader {
  format: typeof TRACE_FORMAT;
  version: number;
  gremlins: string;
  run: string;
  host: string;
  seed: number;
  /** The wall-clock time of `at: 0`. */
  startedAt: string;
  /** The loaded modules: absolute paths, or built-in and package names. */
  modules: string[];
  /** Counts the files of a run whose trace outgrew one. */
  part: number;
  /** The folder in which the run's relative paths and commands were meant. */
  directory?: string;
  /** `explore` for a schedule of messages. A run of faults has none. */
  kind?: string;
  /** The `--reset` that `shrink` ran before it. It is shown, and never run. */
  reset?: string;
  /** In the result of `shrink`: the faults that it began with, and how often the result `failed` again. */
  shrunk?: { from: number; trials: number; failed: number; of: number };
}

/** What the traces in the state folder may take. A file that the user names has no limit. */
export const TRACE_LIMITS = { fileBytes: 64 * 2 ** 20, folderBytes: 256 * 2 ** 20, files: 200 };

/** A trace makes room for itself once it has outgrown this. */
const SMALL_BYTES = 2 ** 16;

export interface TraceOptions {
  folder: string;
  file?: string;
  header: Pick<TraceHeader, 'run' | 'seed' | 'modules' | 'directory' | 'kind'>;
  warn(message: string): void;
  limits?: typeof TRACE_LIMITS;
}

/** The header of a run that begins now. */
export function newHeader(fields: TraceOptions['header']): TraceHeader {
  return {
    format: TRACE_FORMAT,
    version: TRACE_VERSION,
    gremlins: VERSION,
    host: hostname(),
    startedAt: new Date().toISOString(),
    ...fields,
    part: 1,
  };
}

/** A trace may replace an earlier one, but not the rules or the module that a slip of the shell put after `--trace`. */
export function checkReplaceable(file: string): void {
  const existing = statSync(file, { throwIfNoEntry: false });
  if (!existing?.isFile() || existing.size === 0) return;
  const beginning = Buffer.alloc(64);
  const descriptor = openSync(file, 'r');
  try {
    readSync(descriptor, beginning);
  } finally {
    closeSync(descriptor);
  }
  if (!beginning.includes(`"${TRACE_FORMAT}"`))
    throw new InputError(`--trace ${file}: this would overwrite a file that is no trace. Give another name`);
}

/** Writes each event as it happens, so that a trace is whole up to a SIGKILL. */
export class TraceWriter {
  path = '';
  readonly #options: TraceOptions;
  readonly #limits: typeof TRACE_LIMITS;
  readonly #header: TraceHeader;
  #descriptor = -1;
  #size = 0;
  #failing = false;

  constructor(options: TraceOptions) {
    this.#options = options;
    this.#limits = options.limits ?? TRACE_LIMITS;
    this.#header = { ...newHeader(options.header), part: 0 };
    try {
      // An exploration's trace has a fixed name, in a folder that was given for it.
      if (options.file && options.header.kind !== 'explore') checkReplaceable(options.file);
      this.#openNext();
    } catch (error) {
      if (error instanceof InputError) throw error;
      throw new InputError(
        `cannot write the trace: ${messageOf(error)}. Give --trace a path that can be written`,
      );
    }
  }

  /** Never throws: a full disk may be the fault itself, and must not stop its undo. */
  write(event: RunEvent): void {
    try {
      if (!this.#options.file && this.#size >= this.#limits.fileBytes) this.#openNext();
      const small = Math.min(SMALL_BYTES, this.#limits.fileBytes / 10);
      const wasSmall = this.#size < small;
      this.#append(event);
      if (!this.#options.file && wasSmall && this.#size >= small) prune(this.#options.folder, this.#limits);
      this.#failing = false;
    } catch (error) {
      if (!this.#failing) this.#options.warn(`events are missing from the trace: ${messageOf(error)}`);
      this.#failing = true;
    }
  }

  close(): void {
    closeSync(this.#descriptor);
  }

  #append(value: object): void {
    const line = Buffer.from(`${JSON.stringify(value)}\n`);
    try {
      writeFileSync(this.#descriptor, line);
    } catch (error) {
      // Half a line would make all that follows unreadable.
      ftruncateSync(this.#descriptor, this.#size);
      throw error;
    }
    this.#size += line.length;
  }

  #openNext(): void {
    const { folder, file } = this.#options;
    const header = this.#header;
    const part = header.part + 1;
    const time = header.startedAt.replace(/[-:]|\.\d+/g, '');
    const path = file ?? join(folder, 'traces', `${time}-${header.run}${part > 1 ? `-${part}` : ''}.jsonl`);
    // Pruning looks at every file, which is too slow for each start. So it frees a tenth of the places at once.
    const { files } = this.#limits;
    if (!file && (part > 1 || readdirSync(join(folder, 'traces')).length >= files))
      prune(folder, { ...this.#limits, files: Math.ceil(files * 0.9) });
    writeFileSync(path, '', { mode: 0o600 });
    const descriptor = openSync(path, 'a');
    if (this.#descriptor >= 0) closeSync(this.#descriptor);
    this.#descriptor = descriptor;
    this.path = path;
    this.#size = 0;
    header.part = part;
    this.#append(header);
  }
}

/** Removes the oldest traces, but not one that is being written, to make room for one more. */
function prune(folder: string, limits: typeof TRACE_LIMITS): void {
  const live = new Set(liveRuns(folder).map(({ id }) => id));
  const traces = readdirSync(join(folder, 'traces'))
    .map((name) => {
      const path = join(folder, 'traces', name);
      const { size, mtimeMs } = statSync(path, { throwIfNoEntry: false }) ?? { size: 0, mtimeMs: 0 };
      return { path, size, mtimeMs, run: name.match(/^\d{8}T\d{6}Z-(\w+)(-\d+)?\.jsonl$/)?.[1] };
    })
    .sort((a, b) => b.mtimeMs - a.mtimeMs);
  let bytes = limits.fileBytes;
  let files = 1;
  for (const { path, size, run } of traces) {
    if (run === undefined) continue;
    const inUse = live.delete(run);
    if (inUse || (bytes + size <= limits.folderBytes && files < limits.files)) {
      bytes += size;
      files++;
    } else rmSync(path, { force: true });
  }
}
