import { procFile, startServer } from '../../helpers/processes.ts';
import { limitsOf } from '../../helpers/resources.ts';

export default async function setUp(t) {
  const { pid, target } = await startServer(t);
  const look = () => procFile(pid, 'cgroup') + limitsOf(pid);
  const before = look();
  return {
    parameters: (duration) => ({ targets: [target], percent: 37, duration }),
    isApplied: () => /^37000\b/m.test(limitsOf(pid)),
    isRestored: () => look() === before,
  };
}
