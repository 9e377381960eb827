import { addressOf } from '../../helpers/lab.ts';
import { startServer } from '../../helpers/processes.ts';
import { networkState, volley } from '../../helpers/traffic.ts';

export default async function setUp(t) {
  const { port } = await startServer(t, { host: 1 });
  const before = await networkState();
  return {
    parameters: (duration) => ({ percent: 100, peers: addressOf(1), direction: 'out', duration }),
    racing: true,
    isApplied: async () => (await volley(addressOf(1), port, { count: 10, wait: 0.2 })).lost === 10,
    isRestored: async () =>
      (await networkState()) === before && (await volley(addressOf(1), port, { count: 10 })).lost === 0,
  };
}
