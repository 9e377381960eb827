import { faults, metafaults, type Profile, type Target, triggers } from 'gremlins-chaos';

/** ZooKeeper's start scripts use this main class for a lone server too. */
const server: Target = { name: 'QuorumPeerMain', choose: 'one' };

// With the usual tickTime of 2 s and syncLimit of 5, the ensemble gives up on a member after 10 s.
export const kill_short = faults.killDaemons([server], 'SIGKILL', 3);
export const kill_long = faults.killDaemons([server], 'SIGKILL', 45);
export const restart = faults.restartDaemons([server]);
export const pause_short = faults.pauseDaemons([server], 3);
export const pause_long = faults.pauseDaemons([server], 15);
export const drop_inbound_packets = faults.dropPacketsToDaemons([server], 15);

export const profile: Profile = [
  triggers.Periodic(
    45,
    metafaults.pickFault([
      [4, kill_short],
      [1, kill_long],
      [2, restart],
      [3, pause_short],
      [4, pause_long],
      [3, drop_inbound_packets],
    ]),
  ),
];
