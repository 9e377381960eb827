// Runs the playbook over SSH against two hosts, each with a real systemd.
import { copyFileSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { loadCluster, metafaults } from '../../src/index.ts';
import { gremlins } from '../helpers/gremlins.ts';
import { addressOf, enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { isStopped, pidsMatching, run } from '../helpers/processes.ts';
import { bootSystemd } from '../helpers/systemd.ts';

enterLab(2);
const folder = scratch();
const key = join(folder, 'key');
await run(['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', key]);

async function bootNode(host) {
  const node = await bootSystemd(t, { host });
  const { root, inside } = node;
  mkdirSync(`${root}/run/sshd`);
  await inside(['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', '/run/host-key']);
  copyFileSync(`${key}.pub`, `${root}/run/authorized`);
  const settings = [
    'HostKey /run/host-key',
    'AuthorizedKeysFile /run/authorized',
    'Subsystem sftp internal-sftp',
  ];
  writeFileSync(`${root}/run/sshd.conf`, [...settings, 'Port 2222', 'SetEnv HOME=/run', ''].join('\n'));
  await inside(['/usr/sbin/sshd', '-f', '/run/sshd.conf']);
  await inside(['systemd-run', '--unit=victim', 'sleep', `${host}000`]);
  return node;
}
const [first] = await Promise.all([1, 2].map(bootNode));

const writeChaos = (name) =>
  writeFileSync(
    join(folder, 'my chaos.ts'),
    `import { faults, triggers } from 'gremlins-chaos';
    export const ${name} = faults.pauseDaemons([{ unit: 'victim' }], 600);
    export const rarely = [triggers.Periodic('30d', ${name})];`,
  );
writeChaos('pause');
writeFileSync(
  join(folder, 'inventory.yml'),
  JSON.stringify({
    all: {
      hosts: {
        n1: { ansible_host: addressOf(1) },
        n2: { ansible_host: addressOf(2, 6), gremlins_port: 4000 },
      },
      vars: {
        gremlins_modules: ['my chaos.ts', 'etcd'],
        gremlins_profile: 'my_chaos.rarely',
        ansible_python_interpreter: '/usr/bin/python3',
        ansible_port: 2222,
        ansible_user: 'root',
        ansible_remote_tmp: '/run/ansible',
        ansible_ssh_private_key_file: key,
        ansible_ssh_common_args: `-F none -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=${folder}/known`,
      },
    },
  }),
);

/** The number of changes on each host. */
async function play(...more) {
  const command = [
    'ansible-playbook',
    '-i',
    'inventory.yml',
    join(ROOT, 'deploy/ansible/playbook.yml'),
    ...more,
  ];
  const env = {
    HOME: folder,
    ANSIBLE_HOME: folder,
    ANSIBLE_PIPELINING: '1',
    ANSIBLE_SSH_CONTROL_PATH_DIR: folder,
    LC_ALL: 'C.UTF-8',
  };
  const output = await run(command, { cwd: folder, env, stdin: 'ignore' });
  return [...output.matchAll(/^n\d +: .*changed=(\d+) +unreachable=0 +failed=0/gm)].map(([, count]) =>
    Number(count),
  );
}
const daemon = () => first.inside(['systemctl', 'show', '--value', '--property=MainPID', 'gremlins@node']);
const file = join(folder, 'gremlins/cluster.yaml');
const paused = () => pidsMatching(/sleep \d000$/).filter(isStopped).length;

await t.test('the first run installs a cluster that a conductor can drive', async (t) => {
  t.same((await play()).map(Boolean), [true, true]);
  const nodes = await loadCluster(file);
  t.equal(await metafaults.during(nodes.on('all', 'my_chaos.pause'), paused)(), 2);
  t.match(
    await first.inside([
      'sh',
      '-c',
      'GREMLINS_STATE_DIR=/var/lib/gremlins gremlins report /var/lib/gremlins/traces/* --out /run/page.html && cat /run/page.html',
    ]),
    /pause/,
  );
  t.equal(await first.inside(['systemctl', 'is-enabled', 'gremlins@node']), 'enabled');
  const secrets = [
    `${first.root}/var/lib/gremlins/token`,
    `${first.root}/etc/gremlins/node.key`,
    `${folder}/gremlins/token`,
    `${folder}/gremlins/ca.key`,
  ];
  for (const path of secrets) t.equal(statSync(path).mode & 0o777, 0o600, path);
  t.notMatch(
    await first.inside(['journalctl', '--identifier=gremlins']),
    readFileSync(secrets[0], 'utf8').trim(),
  );
});

await t.test('a second run changes nothing', async (t) => {
  const before = await daemon();
  t.same(await play(), [0, 0]);
  t.equal(await daemon(), before);
});

await t.test(
  'a changed module is taken up, and --limit keeps the other node in the cluster file',
  async (t) => {
    writeChaos('renamed');
    t.same(await play('--limit', 'n2'), [2]);
    t.equal(await metafaults.during((await loadCluster(file)).on('n2', 'renamed'), paused)(), 1);
    t.match(await gremlins(['status', '--cluster', file]), {
      exitCode: 0,
      stdout: /n1: nothing.*\nn2: nothing/,
    });
  },
);
