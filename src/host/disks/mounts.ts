import { realpathSync } from 'node:fs';
import { codeOf } from '../../core/errors.ts';
import { readProcFile } from '../proc.ts';

export interface Mount {
  point: string;
  /** As `major:minor`. It is the same for all mounts of one file system, but may change at a reboot. */
  device: string;
  type: string;
}

/** The mount that holds a path without links. */
export function mountOf(path: string): Mount {
  const lines = readProcFile(process.pid, 'mountinfo').matchAll(/^\S+ \S+ (\S+) \S+ (\S+) .*? - (\S+) /gm);
  const holding = [...lines]
    .map(([, device = '', point = '', type = '']) => ({
      device,
      type,
      point: point.replace(/\\([0-7]{3})/g, (_escape, code: string) =>
        String.fromCharCode(Number.parseInt(code, 8)),
      ),
    }))
    .filter(({ point }) => point === '/' || `${path}/`.startsWith(`${point}/`));
  const deepest = holding.sort((a, b) => a.point.length - b.point.length).at(-1);
  if (!deepest) throw new Error(`/proc/self/mountinfo shows no file system that holds ${path}`);
  return deepest;
}

/** A user's path, absolute and without links. */
export function existingPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    const problem =
      codeOf(error) === 'EACCES' ? 'may not be entered. Run gremlins with sudo' : 'does not exist';
    throw new Error(`${path} ${problem}`);
  }
}

export function notMounted({ point, type }: Mount): Error {
  return new Error(
    `the ${type} file system that was at ${point} is not there. Mount it, then: gremlins heal`,
  );
}
