import { addressOf } from '../../helpers/lab.ts';
import { firewallRules, reaches } from '../../helpers/network.ts';
import { procFile, startServer } from '../../helpers/processes.ts';

export default async function setUp(t) {
  const { pid, port, target } = await startServer(t);
  const cgroups = procFile(pid, 'cgroup');
  return {
    parameters: (duration) => ({ targets: [target], duration }),
    racing: true,
    isApplied: async () => !(await reaches(1, addressOf(0), port, 0.3)),
    isRestored: async () =>
      (await firewallRules()).length === 0 &&
      procFile(pid, 'cgroup') === cgroups &&
      reaches(1, addressOf(0), port),
  };
}
