// Runs on each host, and offers these faults to the conductor.
import { faults, triggers } from 'gremlins-chaos';

const redis = { port: 6379, start: ['redis-server', `${process.env.HOST_FOLDER}/redis.conf`] };

export const pause = faults.pauseDaemons([redis], '500ms');
export const kill = faults.killDaemons([redis], 'SIGKILL', '300ms');

export const profile = [triggers.WebServerTrigger(12321, { host: '::', plaintext: true })];
