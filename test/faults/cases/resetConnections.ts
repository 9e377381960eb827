import { addressOf } from '../../helpers/lab.ts';
import { firewallRules, reaches } from '../../helpers/network.ts';
import { startServer } from '../../helpers/processes.ts';
import { refusal } from '../../helpers/traffic.ts';

export default async function setUp(t) {
  const { port } = await startServer(t, { host: 1 });
  return {
    parameters: (duration) => ({ ports: port, duration }),
    isApplied: async () => (await refusal(addressOf(1), port)) === 'ECONNREFUSED',
    isRestored: async () => (await firewallRules()).length === 0 && reaches(0, addressOf(1), port),
  };
}
