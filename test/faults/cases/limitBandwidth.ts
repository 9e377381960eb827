import { addressOf } from '../../helpers/lab.ts';
import { startServer } from '../../helpers/processes.ts';
import { networkState, volley } from '../../helpers/traffic.ts';

export default async function setUp(t) {
  const { port } = await startServer(t, { host: 1 });
  const before = await networkState();
  return {
    parameters: (duration) => ({ rate: '100kbit', peers: addressOf(1), direction: 'out', duration }),
    isApplied: async () => (await volley(addressOf(1), port, { count: 5, size: 1000 })).times.at(-1) >= 200,
    isRestored: async () =>
      (await networkState()) === before && (await volley(addressOf(1), port, { count: 10 })).lost === 0,
  };
}
