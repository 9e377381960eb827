import { closeSync, constants, fstatSync, openSync, readSync, type Stats } from 'node:fs';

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
