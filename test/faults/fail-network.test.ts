import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import t from 'tap';
import { fault, freshState, GREMLINS, gremlins, hold } from '../helpers/gremlins.ts';
import { addressOf, enterLab, scratch } from '../helpers/lab.ts';
import { answers, firewallRules, reaches } from '../helpers/network.ts';
import { pidsMatching, run, start, startServer, succeeds } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

// Host 1 is cut off, host 2 is its bastion, and host 3 a peer.
enterLab(3);
t.beforeEach(() => void freshState());
const cut = (...values) => fault('failNetwork', ...values);
const keys = scratch();

for (const name of ['host', 'user'])
  await run(['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', join(keys, name)]);
mkdirSync('/run/sshd');
writeFileSync(
  join(keys, 'config'),
  `Port 2222\nHostKey ${keys}/host\nAuthorizedKeysFile ${keys}/user.pub\nStrictModes no\nUsePAM yes\nPidFile none\n`,
);
start(t, ['/usr/sbin/sshd', '-D', '-f', join(keys, 'config')], { host: 1 });
writeFileSync(
  join(keys, 'hosts'),
  `127.0.0.1 localhost\n${addressOf(2)} bastion\n${addressOf(2, 6)} bastion\n`,
);
await run(['mount', '--bind', join(keys, 'hosts'), '/etc/hosts']);

function ssh(family, seconds, ...command) {
  const options = [
    'StrictHostKeyChecking=no',
    'UserKnownHostsFile=/dev/null',
    'BatchMode=yes',
    `ConnectTimeout=${seconds}`,
  ];
  return [
    'ssh',
    '-F',
    'none',
    '-i',
    join(keys, 'user'),
    '-p',
    '2222',
    ...options.flatMap((option) => ['-o', option]),
    `root@${addressOf(1, family)}`,
    ...command,
  ];
}
const logsIn = (host, family, seconds = 20) => succeeds(ssh(family, seconds, 'true'), { host });
await until('sshd answers', () => logsIn(2, 4));

await t.test(
  'every ordered pair is cut on both families, but for loopback, and SSH and ping with the bastion',
  async (t) => {
    const port = 7100;
    for (const host of [1, 2, 3]) await startServer(t, { host, port });
    const probes = (host) =>
      ['tcp', 'udp'].flatMap((protocol) => [4, 6].map((family) => [protocol, addressOf(host, family), port]));
    const { running } = await hold(t, cut('bastion', 600), { host: 1 });

    const severed = await Promise.all(
      [
        [1, 2],
        [2, 1],
        [1, 3],
        [3, 1],
      ].map(([from, to]) => answers(from, probes(to), 1)),
    );
    t.same(severed.flat(), Array(16).fill(false));
    t.same(await answers(2, probes(3), 20), Array(4).fill(true));
    t.ok(await reaches(1, '127.0.0.1', port));
    t.notOk(await logsIn(3, 4, 1));
    for (const family of [4, 6]) {
      // As when the neighbour caches have aged, minutes into a cut.
      for (const host of [1, 2]) await run(['ip', 'neighbour', 'flush', 'all'], { host });
      t.ok(
        await logsIn(2, family),
        `a new SSH connection over IPv${family}, on the port that sshd really has`,
      );
      t.ok(await succeeds(['ping', '-c1', '-w20', addressOf(1, family)], { host: 2 }));
    }
    running.kill('SIGINT');
    await running;
    t.same(await answers(3, probes(1), 20), Array(4).fill(true));
    t.same(await firewallRules(1), []);
  },
);

await t.test('the session that started it survives, also under sudo', async (t) => {
  const cleared = [
    'env',
    '-i',
    `GREMLINS_STATE_DIR=${process.env.GREMLINS_STATE_DIR}`,
    'PATH=/usr/bin',
    'timeout',
    '60',
  ];
  const script = join(scratch(), 'script');
  writeFileSync(
    script,
    `${[...cleared, ...GREMLINS].join(' ')} -f 'faults.failNetwork(undefined, 600)' -- head -n1\nexit $?`,
  );
  const session = run(ssh(6, 20, 'sh', script, '2>&1'), {
    host: 3,
    input: Readable.from(
      (async function* () {
        await until('the cut is in place', async () =>
          (await firewallRules(1)).some((rule) => /-A INPUT|gremlins/.test(rule)),
        );
        yield 'typed during the cut\n';
      })(),
    ),
  });
  t.match(await session, /SSH on port 2222 from fd77::3 .*typed during the cut/s);
});

await t.test('with no bastion it refuses, unless that is on purpose', async (t) => {
  const dry = (bastion, env = {}) => gremlins([...cut(bastion, 5), '--dry-run'], { host: 1, env });
  t.match(await gremlins(cut(undefined, 5), { host: 1 }), {
    exitCode: 1,
    stderr: /would lock you out.*GREMLINS_BASTION_HOST/,
  });
  t.match(
    (await dry(undefined, { GREMLINS_BASTION_HOST: 'bastion', SSH_CONNECTION: '10.77.0.3 5 10.77.0.1 2222' }))
      .stdout,
    /from \S*(10.77.0.2|fd77::2)/,
  );
  t.match((await dry('-j ACCEPT')).stderr, /expected a host name/);
  t.same(await firewallRules(1), []);
  await hold(t, cut(null, 600), { host: 1 });
  t.notOk(await logsIn(2, 4, 1));
});

await t.test(
  'afterwards it starts the listed targets that died, and runs bare commands as their user',
  async (t) => {
    const [dies, lives] = [await startServer(t, { host: 1 }), await startServer(t, { host: 1 })];
    const proof = join(scratch(0o777), 'proof');
    const bare = { start: ['sh', '-c', `id -u >>${proof}`], user: 'nobody' };
    const { running } = await hold(t, cut('bastion', 600, [dies.target, lives.target, bare]), { host: 1 });
    process.kill(dies.pid, 'SIGKILL');
    running.kill('SIGKILL');
    t.equal((await gremlins(['heal'], { host: 1 })).exitCode, 0);
    t.ok(dies.listens());
    t.same(lives.pids(), [lives.pid]);
    t.equal(readFileSync(proof, 'utf8'), '65534\n');
  },
);

await t.test('two cuts start a daemon once, and leave one that a kill holds down', async (t) => {
  const pids = [start(t, ['sleep', '650'], { host: 1 }), start(t, ['sleep', '651'], { host: 1 })];
  await until('they run', () => pidsMatching(/^sleep 65/).length === 2);
  const values = cut(
    'bastion',
    600,
    pids.map((pid) => ({ pid })),
  );
  const cuts = [await hold(t, values, { host: 1 }), await hold(t, values, { host: 1 })];
  await hold(t, fault('killDaemons', [{ pid: pids[1] }], 9, 600), { host: 1 });
  process.kill(pids[0], 'SIGKILL');
  for (const { running } of cuts) running.kill('SIGINT');
  for (const { running } of cuts) t.equal((await running).exitCode, 130);
  t.same([pidsMatching(/^sleep 650/).length, pidsMatching(/^sleep 651/).length], [1, 0]);
});
