import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { faults, metafaults, type Profile, type Target, triggers } from 'gremlins-chaos';

const bin = join(process.env.ACCUMULO_HOME || '/usr/lib/accumulo', 'bin');

/** Accumulo 2 replaced `start-here.sh`. A release whose script has no `start-here` has `start --local`. */
function startCommand(): string[] {
  const script = join(bin, 'accumulo-cluster');
  if (!existsSync(script)) return [join(bin, 'start-here.sh')];
  return [
    script,
    ...(/^\s*start-here\)/m.test(readFileSync(script, 'utf8')) ? ['start-here'] : ['start', '--local']),
  ];
}

/** A tablet server that loses ZooKeeper exits, and this starts whatever should run on the node. */
const startHere: Target = {
  start: startCommand(),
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
