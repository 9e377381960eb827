import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { scratch } from '../../helpers/lab.ts';

export default async function setUp() {
  const file = join(scratch(), 'changed');
  return {
    parameters: (duration) => ({ run: ['touch', file], undo: ['rm', '-f', file], duration }),
    isApplied: () => existsSync(file),
    isRestored: () => !existsSync(file),
  };
}
