import { cluster, metafaults, partitions, triggers } from 'gremlins-chaos';

const hosts = [1, 2, 3];
const nodes = cluster(Object.fromEntries(hosts.map((host) => [`n${host}`, `http://10.77.0.${host}:12321`])));

export const isolate = nodes.isolate('one', 6);
export const bridge = nodes.partition(partitions.bridge, 2);
export const pause = nodes.on('one', 'agent.pause');
export const kill = nodes.on('one', 'agent.kill');

export const profile = [
  triggers.Periodic(
    1,
    metafaults.pickFault([
      [3, isolate],
      [1, bridge],
      [3, pause],
      [3, kill],
    ]),
  ),
  ...hosts.map((host) =>
    triggers.Probe('250ms', `10.77.0.${host}:6379`, { name: `n${host} accepts`, failAfter: 30 }),
  ),
];

// For `run --short`. The master is n1 after a reset.
export const short = metafaults.sequence(nodes.isolate('n1', 6), nodes.on('n2', 'agent.pause'));
