import { faults, metafaults, type Profile, triggers } from 'gremlins-chaos';

// These need no target and no path, and leave SSH and loopback alone, but for queries to a local resolver.
export const lossy = faults.losePackets({ percent: 10, duration: 20 });
export const slow = faults.delayPackets({ delay: '100ms', jitter: '30ms', duration: 20 });
export const narrow = faults.limitBandwidth({ rate: '5mbit', duration: 20 });
export const reset = faults.resetConnections({ duration: 2 });
export const no_dns = faults.failDns({ duration: 15 });
export const busy = faults.burnCpu({ percent: 90, duration: 20 });
export const hungry = faults.eatMemory({ size: '50%', duration: 20 });

// Two triggers, so that a bad network and a starved host sometimes meet.
export const profile: Profile = [
  triggers.Periodic(
    30,
    metafaults.pickFault([
      [3, lossy],
      [3, slow],
      [2, narrow],
      [1, reset],
      [1, no_dns],
    ]),
  ),
  triggers.Periodic(
    75,
    metafaults.pickFault([
      [2, busy],
      [1, hungry],
    ]),
  ),
];
