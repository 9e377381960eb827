import { faults, metafaults, type Profile, type Target, triggers } from 'gremlins-chaos';

const member: Target = { name: 'etcd', choose: 'one' };

// etcd's election time-out is 1 s by default. Only `pause_short` stays under it.
export const kill_short = faults.killDaemons([member], 'SIGKILL', 3);
export const kill_long = faults.killDaemons([member], 'SIGKILL', 30);
export const restart = faults.restartDaemons([{ ...member, grace: 15 }]);
export const pause_short = faults.pauseDaemons([member], '500ms');
export const pause_long = faults.pauseDaemons([member], 5);
export const drop_inbound_packets = faults.dropPacketsToDaemons([member], 10);

export const profile: Profile = [
  triggers.Periodic(
    30,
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
