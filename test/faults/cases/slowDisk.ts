import { procFile, startServer } from '../../helpers/processes.ts';
import { limitsOf } from '../../helpers/resources.ts';

export default async function setUp(t) {
  const { pid, target } = await startServer(t);
  const look = () => procFile(pid, 'cgroup') + limitsOf(pid);
  const before = look();
  return {
    parameters: (duration) => ({ targets: [target], rate: '1234kB/s', duration }),
    isApplied: () => /\b1234000\b/.test(limitsOf(pid)),
    isRestored: () => look() === before,
  };
}
