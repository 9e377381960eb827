import { spawn, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onHost, scratch } from './lab.ts';
import { procFile, run, succeeds } from './processes.ts';
import { until } from './wait.ts';

const PREPARE = `set -e; cd "$1"
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
cd root
# Nothing that this machine starts at boot may start in there.
rm -rf etc/systemd/system/* usr/lib/systemd/system/*.wants usr/lib/systemd/system-generators etc/fstab etc/machine-id
rm -rf var/lib/gremlins etc/gremlins var/log/journal
tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
mkdir -p usr/lib/systemd/system/sysinit.target.wants
ln -s ../systemd-journald.service usr/lib/systemd/system/sysinit.target.wants/
mount -t tmpfs -o mode=755 dev dev
for device in null zero full random urandom tty; do cp -a /dev/$device dev/; done
mkdir dev/shm dev/pts; ln -s /proc/self/fd dev/fd
mount -t tmpfs -o mode=755 run run
for shared in checkout node; do mkdir run/$shared; mount --rbind -o ro /run/$shared run/$shared; done
ln -sf /run/node/bin/node usr/local/bin/node`;

const BOOT = `set -e
mount --rbind "$1" "$1"; cd "$1"
mount -t proc proc proc; mount --bind -o ro proc/sys proc/sys
mount -t tmpfs sys sys; mkdir -p sys/fs/cgroup; mount -t cgroup2 cgroup2 sys/fs/cgroup
pivot_root . mnt; umount --lazy /mnt
exec env -i container=other /lib/systemd/systemd --unit=multi-user.target`;

/**
 * Boots this machine's systemd as pid 1 of new user, pid, mount and cgroup namespaces, on a throwaway
 * overlay of the root file system, in the network of lab host `host`. /run/checkout and /run/node are there.
 * Returns `root`, its files as seen from here, and `enter`, the prefix that runs a command inside.
 */
export async function bootSystemd(t, { host = 0 } = {}) {
  const folder = scratch();
  await run(['bash', '-c', PREPARE, 'prepare', folder]);
  const mount = ['/sys/fs/cgroup/unified', '/sys/fs/cgroup'].find((path) =>
    existsSync(`${path}/cgroup.controllers`),
  );
  const own = readFileSync('/proc/self/cgroup', 'utf8').match(/^0::(.*)$/m)[1];
  const cgroup = join(mount, own, `gremlins-test-${Math.random().toString(36).slice(2)}`);
  mkdirSync(cgroup);

  const namespaces = ['--pid', '--mount', '--uts', '--ipc', '--cgroup'];
  const inner = [
    'unshare',
    ...namespaces,
    '--fork',
    '--kill-child',
    'bash',
    '-c',
    BOOT,
    'boot',
    join(folder, 'root'),
  ];
  // It waits for its user ids and its cgroup, which only a process outside can give it.
  const [program, ...values] = onHost(host, [
    'unshare',
    '--user',
    'bash',
    '-c',
    'read -r _; exec "$@"',
    'wait',
    ...inner,
  ]);
  const outer = spawn(program, values, { stdio: ['pipe', 'ignore', 'inherit'] });
  // The cgroup is the one thing here that would outlast the lab, so it goes even if the test crashes.
  const shutDown = () => {
    process.off('exit', shutDown);
    outer.kill('SIGKILL');
    spawnSync('timeout', [
      '30',
      'bash',
      '-c',
      'until find "$0" -depth -type d -delete; do sleep 0.05; done',
      cgroup,
    ]);
  };
  process.on('exit', shutDown);
  t.teardown(shutDown);
  await until(
    'it has a user namespace',
    () => readlinkSync(`/proc/${outer.pid}/ns/user`) !== readlinkSync('/proc/self/ns/user'),
  );
  for (const map of ['uid_map', 'gid_map']) writeFileSync(`/proc/${outer.pid}/${map}`, '0 0 65536');
  writeFileSync(join(cgroup, 'cgroup.procs'), String(outer.pid));
  outer.stdin.end('\n');

  const isInit = (pid) => procFile(pid, 'comm') === 'systemd\n';
  const children = async () =>
    (await run(['ps', '-o', 'pid=', '--ppid', String(outer.pid)], { reject: false }))
      .split(/\s+/)
      .map(Number);
  const init = await until('systemd runs', async () => (await children()).find(isInit));
  const enter = [
    'nsenter',
    `--target=${init}`,
    '--net',
    '--user',
    ...namespaces,
    'env',
    '-i',
    'PATH=/usr/local/bin:/usr/sbin:/usr/bin',
  ];
  await until('systemd has booted', () =>
    succeeds([...enter, 'systemctl', 'is-active', 'multi-user.target']),
  );
  return {
    root: `/proc/${init}/root`,
    enter,
    inside: (command, options = {}) => run([...enter, ...command], options),
  };
}
