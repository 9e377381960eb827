import { cluster, metafaults, partitions, triggers } from 'gremlins-chaos';

const hosts = [1, 2, 3, 4, 5];
const nodes = cluster(Object.fromEntries(hosts.map((host) => [`n${host}`, `http://10.77.0.${host}:12321`])));

// Each outlasts the members' election time-out of 500 ms.
export const isolate = nodes.isolate('one', 2);
export const halves = nodes.partition(partitions.halves, 2);
export const ring = nodes.partition(partitions.majoritiesRing, 2);
export const pause = nodes.on('minority', 'agent.pause');
export const kill = nodes.on('one', 'agent.kill');
export const kill_majority = nodes.on('majority', 'agent.kill');

// A linearizable read, which a member answers only with a majority behind it.
async function read(host, { signal }) {
  const body = JSON.stringify({ key: btoa('probe') });
  const response = await fetch(`http://10.77.0.${host}:2379/v3/kv/range`, { method: 'POST', body, signal });
  return 'header' in (await response.json());
}

const allRead = async (ctx) => (await Promise.all(hosts.map((host) => read(host, ctx)))).every(Boolean);
const gated = (fault) => metafaults.whenHealthy(allRead, fault, { name: 'all read', checkTimeout: 1 });

export const profile = [
  triggers.Periodic(
    '500ms',
    gated(
      metafaults.pickFault([
        [2, isolate],
        [2, halves],
        [1, ring],
        [3, pause],
        [2, kill],
        [1, kill_majority],
      ]),
    ),
  ),
  triggers.Probe('250ms', (ctx) => read(1, ctx), { name: 'n1 reads', timeout: 1, failAfter: 60 }),
];

// For `run --short`.
export const short = metafaults.sequence(...[halves, pause, kill_majority].map(gated));
