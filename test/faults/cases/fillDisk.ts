import { readdirSync } from 'node:fs';
import { smallDisk, tryToWrite } from '../../helpers/resources.ts';

export default async function setUp(t) {
  const path = await smallDisk(t);
  return {
    parameters: (duration) => ({ path, duration }),
    isApplied: async () => (await tryToWrite(path)) === 'ENOSPC',
    isRestored: async () =>
      (await tryToWrite(path)) === 'written' && readdirSync(path).join() === 'lost+found',
  };
}
