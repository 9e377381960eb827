import { closeSync, existsSync, openSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf } from '../core/errors.ts';
import { O_PATH } from './files.ts';
import { nodePath } from './node.ts';
import { readProcFile } from './proc.ts';

export interface Mount {
  point: string;
  /** As `major:minor`. It is the same for all mounts of one file system, but may change at a reboot. */
  device: string;
  type: string;
}

/** How the name of `fillDisk`'s file begins. */
export const FILLER = '.gremlins-fill-';
/** The mount that holds a path, or would hold it. The kernel is asked, as one mount may hide a deeper one. */
export function mountOf(path: string): Mount {
  if (!existsSync(path)) return mountOf(dirname(path));
  const descriptor = openSync(path, O_PATH);
  try {
    const mount = mountBehind(descriptor);
    if (!mount) throw new Error(`/proc/self/mountinfo shows no file system that holds ${path}`);
    return mount;
  } finally {
    closeSync(descriptor);
  }
}

/** Undefined for a pipe, a socket or a descriptor that is closed. */
export function mountBehind(descriptor: number): Mount | undefined {
  const id = readProcFile(process.pid, `fdinfo/${descriptor}`).match(/^mnt_id:\s*(\d+)/m)?.[1];
  return listMounts().find((each) => each.id === id)?.mount;
}

/** False when only folders or files of it are mounted here, as a container's volumes are. */
export function isMountedWhole({ device }: Mount): boolean {
  return listMounts().some(({ mount, isWhole }) => mount.device === device && isWhole);
}

/** A user's path, absolute and without links. */
export function existingPath(path: string): string {
  try {
    return realpathSync.native(nodePath(path));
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

function listMounts(): { id: string; isWhole: boolean; mount: Mount }[] {
  const lines = readProcFile(process.pid, 'mountinfo').matchAll(
    /^(\d+) \S+ (\S+) (\S+) (\S+) .*? - (\S+) \S* (\S+)$/gm,
  );
  return [...lines].map(([, id = '', device = '', root = '', escaped = '', type = '', options = '']) => {
    const point = escaped.replace(/\\([0-7]{3})/g, (_escape, code: string) =>
      String.fromCharCode(Number.parseInt(code, 8)),
    );
    // Btrfs is usually mounted by its subvolumes alone.
    const isWhole = root === '/' || options.split(',').includes(`subvol=${root}`);
    return { id, isWhole, mount: { point, device, type } };
  });
}
