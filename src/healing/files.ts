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
