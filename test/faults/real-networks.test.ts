// Network faults on hosts as users have them: stacked devices, NAT, fragments, and devices and names that change.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { faults, metafaults } from '../../src/index.ts';
import { fault, gremlins, hold } from '../helpers/gremlins.ts';
import { addressOf, enterLab, scratch } from '../helpers/lab.ts';
import { answers, reaches } from '../helpers/network.ts';
import { run, SHARED_NODE, start, startServer, succeeds } from '../helpers/processes.ts';
import { enterOwnCgroups } from '../helpers/resources.ts';
import { networkState } from '../helpers/traffic.ts';
import { until } from '../helpers/wait.ts';

enterLab(3);
enterOwnCgroups();
const duration = 600;
const sh = (script, host = 0) => run(['bash', '-ec', script], { host });
const during = (made, body) => metafaults.during(made, body)();
await startServer(t, { host: 1, port: 7000 });
await startServer(t, { host: 2, port: 7000 });

/** How many delays of 200 ms the fastest round trip met. */
async function delaysTo(address, host = 0) {
  const output = await sh(`ping -qn -c 5 -i 0.2 -W 5 ${address}`, host);
  return Math.floor(Number(output.match(/= ([\d.]+)/)[1]) / 195);
}
const delay = (more) => faults.delayPackets({ delay: '200ms', duration, ...more });
const isCut = async (address, port = 7000, host = 0) => !(await answers(host, [['tcp', address, port]]))[0];

await t.test('a packet is delayed once, however many devices it crosses', async (t) => {
  const vxlan = (own, other, below) =>
    `ip link add vx up type vxlan id 7 dstport 4789 local ${addressOf(own)} remote ${addressOf(other)} dev ${below}`;
  await sh(`${vxlan(0, 1, 'br0')}; ip address add 10.99.0.254/24 dev vx
    ip netns add h9; ip link add box up type veth peer name eth0 netns h9; ip address add 172.17.0.1/24 dev box
    ip -n h9 address add 172.17.0.2/24 dev eth0; ip -n h9 link set eth0 up; ip -n h9 route add default via 172.17.0.1
    sysctl -qw net.ipv4.ip_forward=1
    nft 'add table ip box; add chain ip box out { type nat hook postrouting priority 100; }; add rule ip box out ip saddr 172.17.0.2 masquerade'`);
  await sh(`${vxlan(1, 0, 'eth0')}; ip address add 10.99.0.1/24 dev vx`, 1);
  t.teardown(() =>
    sh('ip link del vx; ip link del box; nft delete table ip box; sysctl -qw net.ipv4.ip_forward=0'),
  );
  for (const peers of [undefined, ['10.0.0.0/8']]) {
    const met = await during(delay({ peers }), () =>
      Promise.all([delaysTo('10.99.0.1'), delaysTo(addressOf(2), 9)]),
    );
    t.same(met, [2, 2], `over VXLAN, and from a container, with peers ${peers}`);
  }
});

await t.test(
  'a service address is hit as it was dialled, and other traffic to its server is not',
  async (t) => {
    await sh(
      `ip route add 10.96.0.10 dev br0; iptables -t nat -A OUTPUT -d 10.96.0.10 -p tcp --dport 80 -j DNAT --to ${addressOf(1)}:7000`,
    );
    t.teardown(() => sh('iptables -t nat -F'));
    const before = await networkState();
    for (const made of [
      faults.cutPeers({ peers: '10.96.0.10', duration }),
      faults.losePackets({ percent: 100, peers: '10.96.0.10', direction: 'in', duration }),
      faults.resetConnections({ ports: '79-81', duration }),
      faults.delayPackets({ delay: '2s', ports: 80, duration }),
    ]) {
      t.same(
        await during(made, async () => [await isCut('10.96.0.10', 80), await reaches(0, addressOf(1), 7000)]),
        [true, true],
      );
    }
    t.ok(
      await during(faults.cutPeers({ peers: addressOf(1), duration }), () => isCut('10.96.0.10', 80)),
      'nor is NAT a way round a cut',
    );
    t.equal(await networkState(), before);
  },
);

await t.test("a sidecar's port and a container's resolver are hit as they were dialled", async (t) => {
  await startServer(t, { port: 15_001 });
  await sh(`iptables -t nat -A PREROUTING -p tcp --dport 80 -j REDIRECT --to-ports 15001
    iptables -t nat -A OUTPUT -d 127.0.0.11 -p udp --dport 53 -j DNAT --to 127.0.0.1:15001`);
  t.teardown(() => sh('iptables -t nat -F'));
  const resolves = async (seconds) => (await answers(0, [['udp', '127.0.0.11', 53]], seconds))[0];
  t.same([await reaches(1, addressOf(0), 80), await resolves(20)], [true, true]);
  t.ok(await during(faults.resetConnections({ ports: 80, duration }), () => isCut(addressOf(0), 80, 1)));
  t.notOk(await during(faults.failDns({ duration }), () => resolves(0.5)));
  t.notOk(await during(faults.losePackets({ percent: 100, ports: 53, duration }), () => resolves(0.5)));
});

await t.test('a filter on a port holds for every fragment, in both families', async (t) => {
  const send = (family) => `const socket = require('dgram').createSocket('udp${family}');
    socket.send(Buffer.alloc(8000), 7005, '${addressOf(1, family)}', () => socket.close())`;
  for (const family of [4, 6]) {
    await reaches(0, addressOf(1, family), 7000);
    const lose = fault('losePackets', { percent: 100, ports: '7001-7009', duration });
    t.match(
      (await gremlins([...lose, '--', SHARED_NODE, '-e', send(family)])).stdout,
      '(6 packets)',
      `IPv${family}`,
    );
  }
});

await t.test("a target's later connections are hit, each way, and its neighbour's are not", async (t) => {
  const folder = scratch();
  const pid = start(
    t,
    [
      'bash',
      '-c',
      `until [ -e go ]; do sleep 0.05; done; ping -qn -c 5 -i 0.2 -W 5 ${addressOf(1)} >ping
    exec 3<>/dev/tcp/${addressOf(1)}/7000; began=$EPOCHREALTIME; echo >&3; read <&3; echo $began $EPOCHREALTIME >tcp; sleep 600`,
    ],
    { cwd: folder },
  );
  await during(delay({ targets: { pid } }), async () => {
    writeFileSync(join(folder, 'go'), '');
    const [began, ended] = (await until('it has called', () => sh(`cat ${folder}/tcp || true`)))
      .split(' ')
      .map(Number);
    t.ok(ended - began > 0.39, `a round trip took ${ended - began} s`);
    t.match(await sh(`cat ${folder}/ping`), /= [45]\d\d\./);
    t.equal(await delaysTo(addressOf(1)), 0);
  });
});

await t.test('a delay follows a new MAC address, and fails when its device is made again', async (t) => {
  const { running } = await hold(
    t,
    fault('delayPackets', { delay: '200ms', peers: addressOf(1), duration }),
    { host: 3 },
  );
  await sh('ip link set eth0 address 02:00:00:00:aa:03; ip -n h1 neigh flush all', 3);
  t.equal(await delaysTo(addressOf(1), 3), 2);
  await sh(`ip link del to-h3; ip link add to-h3 up master br0 type veth peer name eth0 netns h3
    ip -n h3 address add ${addressOf(3)}/24 dev eth0; ip -n h3 link set eth0 up`);
  t.match(await running, { exitCode: 1, stderr: /no longer holds/ });
});

await t.test('a fault by name follows the name', async (t) => {
  const hosts = join(scratch(), 'hosts');
  writeFileSync(hosts, '');
  await sh(`mount --bind ${hosts} /etc/hosts`);
  const peers = 'db.test';
  for (const made of [
    faults.cutPeers({ peers, duration }),
    faults.losePackets({ percent: 100, peers, duration }),
    faults.resetConnections({ peers, duration }),
  ]) {
    writeFileSync(hosts, `${addressOf(1)} db.test\n`);
    await during(made, async () => {
      writeFileSync(hosts, `${addressOf(2)} db.test\n`);
      t.ok(await until('the new address is hit', () => isCut(addressOf(2))));
      t.ok(await isCut(addressOf(1)), 'and the old one still is');
    });
    t.ok(await reaches(0, addressOf(2), 7000));
  }
});

await t.test("a cut works beside the host's own nftables rules, and leaves nothing", async (t) => {
  await sh(
    "nft 'add table ip mangle; add chain ip mangle FORWARD { type filter hook forward priority -150; }; add rule ip mangle FORWARD tcp flags syn tcp option maxseg size set rt mtu'",
    2,
  );
  const before = await sh('nft list ruleset', 2);
  const ping = ['ping', '-qn', '-c1', '-W1', addressOf(1)];
  const cut = fault('cutPeers', { peers: addressOf(1), duration });
  t.equal((await gremlins([...cut, '--', 'sh', '-c', `! ${ping.join(' ')}`], { host: 2 })).exitCode, 0);
  t.equal(await sh('nft list ruleset', 2), before);
});

await t.test('the kernel ends a cut with every process dead', async (t) => {
  const { running } = await hold(t, fault('cutPeers', { peers: addressOf(1), duration: 2 }));
  await sh(`kill -KILL $(cat /proc/${running.pid}/task/*/children) ${running.pid}`);
  t.ok(await until('it has lapsed', () => succeeds(['ping', '-qn', '-c1', '-W1', addressOf(1)])));
  t.equal((await gremlins(['heal'])).exitCode, 0);
  t.notMatch(await sh('nft list tables'), 'gremlins');
});

await t.test('a range of ports must be one', async (t) => {
  for (const ports of ['9-8', '0-5', '1-70000', '1-2-3', '80-'])
    t.throws(() => faults.failDns({ ports, duration }), /a range such as/);
});
