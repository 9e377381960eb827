import { readdirSync, unlinkSync } from 'node:fs';
import { codeOf } from '../core/errors.ts';

/** Empty for a folder that is not there. */
export function listFolder(path: string): string[] {
  try {
    return readdirSync(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return [];
    throw error;
  }
}

/** Like `rmSync` with `force`, which takes a millisecond to load. */
export function removeFile(path: string): void {
  try {
    unlinkSync(path);
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
  }
}

/** For tidying up, which must not stop an undo on a folder that has turned read-only. False if the file stays. */
export function discardFile(path: string): boolean {
  try {
    removeFile(path);
    return true;
  } catch {
    return false;
  }
}
