import { addressOf } from '../../helpers/lab.ts';
import { startServer } from '../../helpers/processes.ts';
import { networkState, volley } from '../../helpers/traffic.ts';

export default async function setUp(t) {
  const { port } = await startServer(t, { host: 1 });
  const before = await networkState();
  return {
    parameters: (duration) => ({ delay: '50ms', peers: addressOf(1), direction: 'out', duration }),
    isApplied: async () => (await volley(addressOf(1), port, { count: 10 })).times[0] >= 50,
    isRestored: async () =>
      (await networkState()) === before && (await volley(addressOf(1), port, { count: 10 })).lost === 0,
  };
}
