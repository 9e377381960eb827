import { addressOf } from '../../helpers/lab.ts';
import { firewallRules } from '../../helpers/network.ts';
import { startServer } from '../../helpers/processes.ts';
import { volley } from '../../helpers/traffic.ts';

export default async function setUp(t) {
  await startServer(t, { host: 1, port: 53 });
  return {
    parameters: (duration) => ({ duration }),
    isApplied: async () => (await volley(addressOf(1), 53, { count: 1, wait: 0.2 })).lost === 1,
    isRestored: async () =>
      (await firewallRules()).length === 0 && (await volley(addressOf(1), 53, { count: 1 })).lost === 0,
  };
}
