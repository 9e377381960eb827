import { randomBytes } from 'node:crypto';
import {
  accessSync,
  closeSync,
  constants,
  fstatSync,
  linkSync,
  openSync,
  readdirSync,
  readSync,
  renameSync,
  type Stats,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { join, resolve } from 'node:path';
import { attempt, codeOf } from '../core/errors.ts';

/** Empty for a folder that is not there. */
export function listFolder(path: string): string[] {
  return attempt(() => readdirSync(path), ['ENOENT']) ?? [];
}

/** The paths in a folder that another user controls. Empty if it cannot be read. */
export function listForeignFolder(folder: string): string[] {
  return (attempt(() => readdirSync(folder)) ?? []).map((name) => join(folder, name));
}

/** Like `rmSync` with `force`, which takes a millisecond to load. */
export function removeFile(path: string): void {
  attempt(() => unlinkSync(path), ['ENOENT']);
}

/** For tidying up, which must not stop an undo on a folder that has turned read-only. False if the file stays. */
export function discardFile(path: string): boolean {
  return attempt(() => removeFile(path) ?? true) ?? false;
}

export interface Writing {
  mode?: number;
  flush?: boolean;
  /** Where it is written first, beside the file. */
  draft?: string;
  /** Leaves a file that is already there. Of writers that race, all then read the same. */
  keep?: boolean;
}

/** Writes a file in one step, so that an interruption leaves the old one or the new one. */
export function writeAtomically(
  file: string,
  data: string | Uint8Array,
  { mode, flush, draft, keep }: Writing = {},
): void {
  draft ??= `${file}.${Math.random().toString(36).slice(2)}.tmp`;
  try {
    writeFileSync(draft, data, { flag: 'wx', mode, flush });
    (keep ? linkSync : renameSync)(draft, file);
    if (keep) removeFile(draft);
  } catch (error) {
    discardFile(draft);
    if (!keep || codeOf(error) !== 'EEXIST') throw error;
  }
}

/** Puts 32 random bytes in a private file, unless it is there already. */
export function makeSecret(
  file: string,
  encode: (bytes: Buffer) => string | Buffer = (bytes) => bytes,
): void {
  writeAtomically(file, encode(randomBytes(32)), { mode: 0o600, flush: true, keep: true });
}

export function isWritable(path: string): boolean {
  return attempt(() => accessSync(path, constants.W_OK) ?? true) ?? false;
}

/** Reads the start of a file that another user controls, and may have swapped for a pipe or a device. */
export function readForeignFile(path: string, limit: number): { bytes: Buffer; stats: Stats } | undefined {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
  try {
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) return undefined;
    const bytes = Buffer.alloc(Math.min(limit, stats.size));
    return { bytes: bytes.subarray(0, readSync(descriptor, bytes)), stats };
  } finally {
    closeSync(descriptor);
  }
}

/** Opens a name and not its file, so that it needs no permission and never waits. Node has no constant for it. */
export const O_PATH = 0o10000000;

/** The words, any of which may be a path, in a command line and in the configuration files that it names. */
export function pathsIn(command: readonly string[], directory: string): string[] {
  const texts = command
    .filter((part) => /\.(conf|cfg|ini|properties|ya?ml|toml)$/.test(part))
    .map((file) =>
      attempt(() =>
        readForeignFile(resolve(directory, file), 2 ** 18)
          ?.bytes.toString()
          .replace(/^\s*#.*/gm, ''),
      ),
    );
  return ([...command, ...texts].join(' ').match(/[\w./-]+/g) ?? []).slice(0, 5000);
}
