// Three-member clusters, each member on its own host, started by the system's own means or as a systemd unit.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { addressOf } from '../helpers/lab.ts';
import { run } from '../helpers/processes.ts';
import { bootSystemd } from '../helpers/systemd.ts';
import { until } from '../helpers/wait.ts';
import { FAULTS } from './exercise.ts';

const HOSTS = [1, 2, 3];
const url = (host, port) => `http://${addressOf(host)}:${port}`;
const ask = (command) => run(command, { timeout: 5000 }).catch(() => '');
const ZK = 'env ZOO_LOG_DIR=/srv/db JVMFLAGS=-XX:TieredStopAtLevel=1 /usr/share/zookeeper/bin/zkServer.sh';

/** Everything of a member is in /srv/db on its host. `roleOf` is empty while it does not serve. */
export const SYSTEMS = {
  zookeeper: {
    files: (host) => ({
      'data/myid': `${host}`,
      'zoo.cfg': `tickTime=500\ninitLimit=40\nsyncLimit=20\ndataDir=/srv/db/data\nclientPort=2181\nadmin.enableServer=false\n${HOSTS.map((each) => `server.${each}=${addressOf(each)}:2888:3888\n`).join('')}`,
    }),
    start: `${ZK} start /srv/db/zoo.cfg`,
    stop: `${ZK} stop /srv/db/zoo.cfg`,
    unit: `ExecStart=/usr/bin/${ZK} start-foreground /srv/db/zoo.cfg`,
    roleOf: async (host) =>
      (await ask(['bash', '-c', `exec 3<>/dev/tcp/${addressOf(host)}/2181; echo srvr >&3; cat <&3`])).match(
        /Mode: (\w+)/,
      )?.[1],
  },
  etcd: {
    files: (host) => ({
      'etcd.yml': JSON.stringify({
        name: `m${host}`,
        'data-dir': '/srv/db/data',
        'listen-client-urls': url(host, 2379),
        'advertise-client-urls': url(host, 2379),
        'listen-peer-urls': url(host, 2380),
        'initial-advertise-peer-urls': url(host, 2380),
        'initial-cluster': HOSTS.map((each) => `m${each}=${url(each, 2380)}`).join(),
      }),
    }),
    start: 'setsid etcd --config-file etcd.yml >log 2>&1 & echo $! >etcd.pid',
    stop: 'kill $(cat etcd.pid)',
    unit: 'Type=notify\nExecStart=/usr/bin/etcd --config-file /srv/db/etcd.yml',
    async roleOf(host) {
      const [{ Status } = {}] = JSON.parse(
        (await ask(['etcdctl', '--endpoints', url(host, 2379), '-w', 'json', 'endpoint', 'status'])) || '[]',
      );
      return Status?.leader && (Status.leader === Status.header.member_id ? 'leader' : 'follower');
    },
  },
  redis: {
    files: (host) => ({
      'data/.keep': '',
      'redis.conf': `dir ./data\nprotected-mode no\npidfile /srv/db/redis.pid\n${host > 1 ? `replicaof ${addressOf(1)} 6379\n` : ''}`,
    }),
    start: 'setsid redis-server redis.conf >log 2>&1 &',
    stop: 'redis-cli shutdown nosave',
    unit: 'WorkingDirectory=/srv/db\nExecStart=/usr/bin/redis-server /srv/db/redis.conf',
    env: ['REDIS_CONF=/srv/db/redis.conf'],
    roleOf: async (host) =>
      ({ master: 'leader', slave: 'follower' })[
        (await ask(['redis-cli', '-h', addressOf(host), 'role'])).split('\n')[0]
      ],
  },
};

/** Runs each of the profile's faults on a leader and on a follower, and then the system's own stop command. */
export async function exerciseEnsemble(t, name, asUnit, names = FAULTS) {
  const system = SYSTEMS[name];
  const machines = {};
  for (const host of HOSTS) {
    const { root, enter } = await bootSystemd(t, { host });
    const files = {
      ...system.files(host),
      '../../etc/systemd/system/db.service': `[Service]\n${system.unit}\nRestart=always\n`,
    };
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(`${root}/srv/db/${path}`), { recursive: true });
      writeFileSync(`${root}/srv/db/${path}`, text);
    }
    symlinkSync('/run/checkout/bin/gremlins.js', `${root}/usr/local/bin/gremlins`);
    // The network belongs to the lab, not to systemd's user namespace.
    const prefixFor = (script) =>
      enter.filter((part) => part !== '--user' || !script.includes('drop_inbound'));
    machines[host] = (script) =>
      run([...prefixFor(script), ...(system.env ?? []), 'bash', '--norc', '-c', `cd /srv/db; ${script}`]);
    await machines[host](asUnit ? 'systemctl start --no-block db' : `{ ${system.start}\n} >/dev/null 2>&1`);
  }
  const settled = () =>
    until(
      'every member serves, under one leader',
      async () => {
        const roles = await Promise.all(HOSTS.map(system.roleOf));
        return roles.toSorted().join() === 'follower,follower,leader' && roles;
      },
      120,
    );
  for (const fault of names) {
    for (const role of ['leader', 'follower']) {
      const host = HOSTS[(await settled()).indexOf(role)];
      // The command ends a long fault early. A restart is over by itself.
      const output = await machines[host](
        `cd /; gremlins -m ${name} -f ${fault}${fault === 'restart' || fault === 'pause_short' ? '' : ' -- sleep 0.5'}`,
      );
      t.match(output, /^faults: 1 run, 0 skipped, 0 failed/, `${fault} on the ${role}`);
    }
  }
  await settled();
  for (const host of HOSTS) await machines[host](asUnit ? 'systemctl stop db' : system.stop);
  const left = (host) =>
    machines[host]("ss -Hltn; ps -e -o stat=,comm= | grep -E '^[^Z]\\S* +(java|etcd|redis-server)' || true");
  t.ok(
    await until(
      'its own stop command has stopped it',
      async () => (await Promise.all(HOSTS.map(left))).join('') === '',
    ),
  );
}
