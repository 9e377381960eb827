import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { faults, metafaults, type Profile, type Target, triggers } from 'gremlins-chaos';

const { HBASE_HOME: hbase, HADOOP_HOME: hadoop } = process.env;

/** Hadoop 3 has `hdfs --daemon`. Before that the script was in `sbin`, and in Hadoop 1 in `bin`. */
function dataNodeStart(home: string): string[] {
  if (existsSync(join(home, 'libexec/hadoop-functions.sh')))
    return [join(home, 'bin/hdfs'), '--daemon', 'start', 'datanode'];
  const folder = existsSync(join(home, 'sbin/hadoop-daemon.sh')) ? 'sbin' : 'bin';
  return [join(home, folder, 'hadoop-daemon.sh'), 'start', 'datanode'];
}

// A daemon that a systemd unit owns is restarted through that. Any other is relaunched as it was, if its home is unknown.
const regionServer: Target = {
  name: 'HRegionServer',
  choose: 'one',
  start: hbase ? [join(hbase, 'bin/hbase-daemon.sh'), 'start', 'regionserver'] : undefined,
};
const dataNode: Target = {
  name: 'DataNode',
  choose: 'one',
  start: hadoop ? dataNodeStart(hadoop) : undefined,
};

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
