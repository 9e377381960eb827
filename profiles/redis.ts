import { resolve } from 'node:path';
import { faults, metafaults, type Profile, type Target, triggers } from 'gremlins-chaos';

// Redis overwrites its command line, so outside a systemd unit it is restarted from REDIS_CONF.
const { REDIS_CONF: configuration } = process.env;
const server: Target = {
  name: 'redis-server',
  // A sentinel may be the same program.
  args: /^(?!.*(\[sentinel\]|--sentinel))/,
  // One file describes one server, so with it several matches are refused.
  ...(configuration ? { start: ['redis-server', resolve(configuration)] } : { choose: 'one' }),
};

// The long faults outlast Sentinel's default of 30 s, and so cause a failover.
export const kill_short = faults.killDaemons([server], 'SIGKILL', 3);
export const kill_long = faults.killDaemons([server], 'SIGKILL', 45);
export const restart = faults.restartDaemons([server]);
export const pause_short = faults.pauseDaemons([server], 2);
export const pause_long = faults.pauseDaemons([server], 35);
export const drop_inbound_packets = faults.dropPacketsToDaemons([server], 35);

export const profile: Profile = [
  triggers.Periodic(
    45,
    metafaults.pickFault([
      [4, kill_short],
      [1, kill_long],
      [2, restart],
      [4, pause_short],
      [2, pause_long],
      [2, drop_inbound_packets],
    ]),
  ),
];
