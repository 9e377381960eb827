import { isRunning, isStopped, startServer } from '../../helpers/processes.ts';

export default async function setUp(t) {
  const { pid, target } = await startServer(t);
  return {
    parameters: (duration) => ({ targets: [target], duration }),
    isApplied: () => isStopped(pid),
    isRestored: () => isRunning(pid),
  };
}
