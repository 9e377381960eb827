import { join } from 'node:path';
import { faults, metafaults, type Profile, type Target, triggers } from 'gremlins-chaos';

/** A tablet server that loses ZooKeeper exits, and this starts whatever should run on the node. */
const startHere: Target = {
  start: [join(process.env.ACCUMULO_HOME || '/usr/lib/accumulo', 'bin/start-here.sh')],
  user: process.env.ACCUMULO_USER || 'accumulo',
};

export const fail_node_long = faults.failNetwork(undefined, 300, [startHere]);
export const fail_node_short = faults.failNetwork(undefined, 45, [startHere]);
export const fail_node_transient = faults.failNetwork(undefined, 10, [startHere]);

export const profile: Profile = [
  triggers.Periodic(
    60,
    metafaults.maybeFault(
      0.33,
      metafaults.pickFault([
        [1, fail_node_long],
        [1, fail_node_short],
        [2, fail_node_transient],
      ]),
    ),
  ),
];
