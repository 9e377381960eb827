import { addressOf } from '../../helpers/lab.ts';
import { firewallRules, reaches } from '../../helpers/network.ts';
import { startServer } from '../../helpers/processes.ts';

export default async function setUp(t) {
  const { port } = await startServer(t, { host: 1 });
  return {
    parameters: (duration) => ({ peers: [addressOf(1), addressOf(1, 6)], duration }),
    isApplied: async () => !(await reaches(0, addressOf(1), port, 0.5)),
    isRestored: async () => (await firewallRules()).length === 0 && reaches(0, addressOf(1), port),
  };
}
