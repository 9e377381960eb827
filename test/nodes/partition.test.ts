import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { cluster, metafaults, partitions } from '../../src/index.ts';
import { clusterModule, startEtcd, startNodes, TOKEN } from '../helpers/cluster.ts';
import { gremlins } from '../helpers/gremlins.ts';
import { addressOf, enterLab, onHost } from '../helpers/lab.ts';
import { firewallRules } from '../helpers/network.ts';
import { fixture, run } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab(5);
process.env.GREMLINS_TOKEN = TOKEN;
const HOSTS = [1, 2, 3, 4, 5];
const NAMES = HOSTS.map((host) => `n${host}`);
const module = clusterModule(`
  export const blackout = faults.failNetwork(null, 600);
  export const profile = [triggers.WebServerTrigger(12321, { host: '::', plaintext: true })];`);
const { urls, nodes: daemons } = await startNodes(t, 5, module);
const nodes = cluster(urls);

const heard = new Set();
const peers = await Promise.all(
  HOSTS.map(async (host) => {
    const [program, ...values] = onHost(host, [process.execPath, fixture('peer.js')]);
    const peer = spawn(program, values, { stdio: ['ignore', 'ignore', 'inherit', 'ipc'] });
    t.teardown(() => void peer.kill());
    await once(peer, 'message');
    return peer.on('message', (text) => heard.add(text));
  }),
);

let rounds = 0;

/** Probes all 20 ordered pairs on both families. A row is a sender, a column a receiver, and x a lost packet. */
async function check(t, rows) {
  const round = ++rounds;
  const passes = (from, to) => rows[from - 1][to - 1] !== 'x';
  const probes = HOSTS.flatMap((from) =>
    HOSTS.filter((to) => to !== from).flatMap((to) =>
      [4, 6].map((family) => ({
        from,
        to,
        family,
        address: addressOf(to, family),
        label: `${round}: ${from} to ${to} over IPv${family}`,
      })),
    ),
  );
  const expected = probes.flatMap(({ from, to, label }) => [
    ...(passes(from, to) ? [`udp ${label}`] : []),
    ...(passes(from, to) && passes(to, from) ? [`tcp ${label}`] : []),
  ]);
  const send = () => {
    for (const host of HOSTS) peers[host - 1].send(probes.filter(({ from }) => from === host));
    return setTimeout(150);
  };
  await until('the open paths have carried their probes', async () => {
    await send();
    return expected.every((label) => heard.has(label));
  });
  await send();
  t.same([...heard].filter((text) => text.includes(` ${round}: `)).sort(), expected.sort(), rows.join(' '));
}

const SHAPES = {
  isolate: [partitions.isolate(NAMES, 'n2'), '.x... x.xxx .x... .x... .x...'],
  halves: [partitions.halves(NAMES), '..xxx ..xxx xx... xx... xx...'],
  bridge: [partitions.bridge(NAMES), '...xx ...xx ..... xx... xx...'],
  majoritiesRing: [partitions.majoritiesRing(NAMES), '..xx. ...xx x...x xx... .xx..'],
  oneWay: [partitions.oneWay(NAMES, 'n4'), '..... ..... ..... xxx.x .....'],
  groups: [partitions.groups(NAMES, [['n1', 'n5'], ['n2'], ['n3', 'n4']]), '.xxx. x.xxx xx..x xx..x .xxx.'],
};
const WHOLE = Array(5).fill('.....');

for (const [name, [shape, matrix]] of Object.entries(SHAPES)) {
  await t.test(`${name}: every ordered pair is as declared, on both families`, async (t) => {
    const declared = NAMES.map((from) =>
      NAMES.map((to) => (partitions.delivers(shape, from, to) ? '.' : 'x')).join(''),
    );
    t.equal(declared.join(' '), matrix);
    await metafaults.during(nodes.partition(shape, '5m'), async () => {
      for (const host of HOSTS) await run(['ip', 'neighbour', 'flush', 'all'], { host });
      await check(t, declared);
    })();
    t.same(
      daemons.map(({ effects }) => effects()),
      [0, 0, 0, 0, 0],
      'and is undone when the fault returns',
    );
  });
}

await t.test('overlapping partitions end one by one', async (t) => {
  await metafaults.during(nodes.isolate('n1', '5m'), async () => {
    await metafaults.during(nodes.isolate('n5', '5m'), () =>
      check(t, '.xxxx x...x x...x x...x xxxx.'.split(' ')),
    )();
    await check(t, '.xxxx x.... x.... x.... x....'.split(' '));
  })();
  await check(t, WHOLE);
  for (const host of HOSTS) t.same(await firewallRules(host), []);
});

await t.test('an address that every node has is not taken for any of them', async (t) => {
  for (const host of HOSTS) await run('ip address add 172.17.0.1/32 dev eth0'.split(' '), { host });
  await metafaults.during(nodes.isolate('n1', '5m'), async () => {
    const rules = await run(['nft', 'list', 'ruleset'], { host: 2 });
    t.match(rules, /saddr 10.77.0.1 .* drop/);
    t.notMatch(rules, '172.17');
  })();
});

await t.test('a conductor that runs on a node keeps its path to the others', async (t) => {
  const conductor = clusterModule(`
    const nodes = cluster(${JSON.stringify(urls)});
    export const alone = nodes.isolate('n1', '5m');
    export const dark = nodes.on(['n1', 'n2'], 'blackout');`);
  for (const fault of ['alone', 'dark']) {
    const result = await gremlins(['-m', conductor, '-f', fault, '--', 'true'], { host: 1 });
    t.equal(result.exitCode, 0, fault, { stderr: result.stderr });
    t.match(result.stderr, /n2: ended/);
  }
});

await t.test("cutting off a five-member etcd's leader has another elected", async (t) => {
  const etcd = await startEtcd(t, HOSTS);
  const leaderAmong = (names) =>
    until('etcd has a leader', async () => {
      for (const name of names) {
        const url = `${etcd.urls[NAMES.indexOf(name)]}/v3/maintenance/status`;
        const { header, leader, raftTerm } = await (await fetch(url, { method: 'POST', body: '{}' })).json();
        if (leader === header.member_id) return { name, term: Number(raftTerm) };
      }
      return setTimeout(100);
    });
  let first;
  const leader = async () => {
    first = await leaderAmong(NAMES);
    return first.name;
  };
  await metafaults.during(nodes.isolate(leader, '5m'), async () => {
    const second = await leaderAmong(NAMES.filter((name) => name !== first.name));
    t.ok(second.term > first.term, `${second.name} leads in a later term than ${first.name}`);
    const put = (name, seconds) =>
      run([
        'etcdctl',
        `--endpoints=${etcd.urls[NAMES.indexOf(name)]}`,
        `--command-timeout=${seconds}s`,
        'put',
        'k',
        'v',
      ]);
    t.equal(await put(second.name, 30), 'OK', 'the majority takes writes');
    await t.rejects(put(first.name, 0.5), 'the old leader does not');
  })();
});
