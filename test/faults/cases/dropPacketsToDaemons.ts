import { addressOf } from '../../helpers/lab.ts';
import { firewallRules, reaches } from '../../helpers/network.ts';
import { startServer } from '../../helpers/processes.ts';

export default async function setUp(t) {
  const { target, port } = await startServer(t);
  return {
    parameters: (duration) => ({ targets: [target], duration }),
    isApplied: async () => !(await reaches(1, addressOf(0), port, 0.5)),
    isRestored: async () => (await firewallRules()).length === 0 && reaches(1, addressOf(0), port),
  };
}
