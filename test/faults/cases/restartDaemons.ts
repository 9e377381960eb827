import { startServer } from '../../helpers/processes.ts';

export default async function setUp(t) {
  const { target, pids, listens } = await startServer(t, { flags: ['--slow-exit=200'] });
  return {
    parameters: () => ({ targets: [target] }),
    instant: true,
    isApplied: () => pids().length === 0,
    isRestored: () => pids().length === 1 && listens(),
  };
}
