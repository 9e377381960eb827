import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { restoreOriginal } from '../../../src/healing/files/damage.ts';
import { listOriginals } from '../../../src/healing/files/originals.ts';
import { scratch } from '../../helpers/lab.ts';

export default async function setUp() {
  const path = join(scratch(), 'data');
  const content = 'precious'.repeat(1000);
  const folder = process.env.GREMLINS_STATE_DIR;
  writeFileSync(path, content);
  return {
    parameters: () => ({ path }),
    permanent: true,
    isApplied: () => readFileSync(path, 'latin1') !== content,
    isRestored: () => readFileSync(path, 'latin1') === content,
    // Wherever gremlins died, what it saved is enough.
    async reset() {
      for (const original of await listOriginals(folder)) await restoreOriginal(folder, original);
    },
  };
}
