import { smallDisk, tryToWrite } from '../../helpers/resources.ts';

export default async function setUp(t) {
  const path = await smallDisk(t);
  return {
    parameters: (duration) => ({ path, duration }),
    isApplied: async () => (await tryToWrite(path, 0.3)) === 'waiting',
    isRestored: async () => (await tryToWrite(path)) === 'written',
  };
}
