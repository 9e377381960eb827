import { addressOf } from '../../helpers/lab.ts';
import { reaches } from '../../helpers/network.ts';
import { procFile, startServer } from '../../helpers/processes.ts';
import { networkState } from '../../helpers/traffic.ts';

export default async function setUp(t) {
  const { pid, port, target } = await startServer(t);
  const cgroups = procFile(pid, 'cgroup');
  const before = await networkState();
  return {
    parameters: (duration) => ({ targets: [target], duration }),
    racing: true,
    isApplied: async () => !(await reaches(1, addressOf(0), port, 0.3)),
    isRestored: async () =>
      (await networkState()) === before &&
      procFile(pid, 'cgroup') === cgroups &&
      reaches(1, addressOf(0), port),
  };
}
