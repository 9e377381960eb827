import { startServer } from '../../helpers/processes.ts';

export default async function setUp(t) {
  const { target, pids, listens } = await startServer(t);
  return {
    parameters: (restartAfter) => ({ targets: [target], signal: 'SIGKILL', restartAfter }),
    isApplied: () => pids().length === 0,
    isRestored: () => pids().length === 1 && listens(),
  };
}
