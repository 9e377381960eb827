import { join } from 'node:path';
import { faults, metafaults, type Profile, type Target, triggers } from 'gremlins-chaos';

/** Without its home folder, a daemon is restarted through its systemd unit, or relaunched as it was. */
function daemon(name: string, home: string | undefined, script: string, role: string): Target {
  return { name, choose: 'one', start: home ? [join(home, 'bin', script), 'start', role] : undefined };
}

const regionServer = daemon('HRegionServer', process.env.HBASE_HOME, 'hbase-daemon.sh', 'regionserver');
const dataNode = daemon('DataNode', process.env.HADOOP_HOME, 'hadoop-daemon.sh', 'datanode');

export const rs_kill_long = faults.killDaemons([regionServer], 'SIGKILL', 100);
export const dn_kill_long = faults.killDaemons([dataNode], 'SIGKILL', 100);
export const rs_kill_short = faults.killDaemons([regionServer], 'SIGKILL', 3);
export const dn_kill_short = faults.killDaemons([dataNode], 'SIGKILL', 3);
export const rs_pause = faults.pauseDaemons([regionServer], 62);
export const dn_pause = faults.pauseDaemons([dataNode], 20);
export const rs_drop_inbound_packets = faults.dropPacketsToDaemons([regionServer], 64);

export const profile: Profile = [
  triggers.Periodic(
    45,
    metafaults.pickFault([
      [5, rs_kill_long],
      [1, dn_kill_long],
      [5, rs_kill_short],
      [1, dn_kill_short],
      [10, rs_pause],
      [1, dn_pause],
    ]),
  ),
];
