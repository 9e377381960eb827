// Runs on each host, and offers these faults to the conductor.
import { faults, triggers } from 'gremlins-chaos';

export const pause = faults.pauseDaemons(['etcd'], '1500ms');
export const kill = faults.killDaemons(['etcd'], 'SIGKILL', '500ms');

export const profile = [triggers.WebServerTrigger(12321, { host: '::', plaintext: true })];
