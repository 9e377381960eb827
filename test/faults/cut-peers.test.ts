import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { faults, metafaults } from '../../src/index.ts';
import { addressOf, enterLab } from '../helpers/lab.ts';
import { answers, firewallRules } from '../helpers/network.ts';
import { run, startServer } from '../helpers/processes.ts';

enterLab(2);
const { port } = await startServer(t, { host: 1 });
await startServer(t, { host: 2, port });
await startServer(t, { port });
await startServer(t, { port: 22 });
const during = (parameters, body) =>
  metafaults.during(faults.cutPeers({ duration: 600, ...parameters }), body)();
const probes = (host) =>
  ['tcp', 'udp'].flatMap((protocol) => [4, 6].map((family) => [protocol, addressOf(host, family), port]));
const [OPEN, CUT] = [true, false].map((value) => Array(4).fill(value));

await t.test(
  'under accept-all, a peer is cut on both families, from either side, and no other is',
  async (t) => {
    await run('iptables -I INPUT -j ACCEPT'.split(' '));
    const before = await firewallRules();
    const old = connect(port, addressOf(1));
    await once(old, 'connect');
    const echoed = once(old, 'data');
    await during({ peers: [addressOf(1), addressOf(1, 6)] }, async () => {
      old.write('ping');
      const seen = await Promise.all([
        answers(0, probes(1)),
        answers(1, probes(0)),
        answers(0, probes(2), 20),
      ]);
      t.same(seen, [CUT, CUT, OPEN]);
      t.equal(
        await Promise.race([echoed, setTimeout(10, 'silent')]),
        'silent',
        'an open connection is cut too',
      );
    });
    await echoed;
    old.destroy();
    t.same(await firewallRules(), before);
  },
);

await t.test('a direction leaves the other one open', async (t) => {
  const echoRequestsAt = async (host) =>
    Number((await run(['nstat', '-asz', 'IcmpInEchos'], { host })).match(/IcmpInEchos\s+(\d+)/)[1]);
  const arrives = async (from, to) => {
    const before = await echoRequestsAt(to);
    await run(['ping', '-c', '1', '-W', '0.2', addressOf(to)], { host: from, reject: false });
    return (await echoRequestsAt(to)) > before;
  };
  const both = async () => ({ in: await arrives(1, 0), out: await arrives(0, 1) });
  t.same(await during({ peers: addressOf(1), direction: 'in' }, both), { in: false, out: true });
  t.same(await during({ peers: addressOf(1), direction: 'out' }, both), { in: true, out: false });
});

await t.test('SSH stays open unless cutSsh, and a range spares this host itself', async (t) => {
  const ssh = [['tcp', addressOf(0), 22]];
  await during({ peers: ['10.77.0.0/24', 'fd77::/64'] }, async () => {
    t.same(await Promise.all([answers(1, ssh, 20), answers(2, probes(0)), answers(0, probes(0), 20)]), [
      [true],
      CUT,
      OPEN,
    ]);
  });
  t.same(await during({ peers: [addressOf(1)], cutSsh: true }, () => answers(1, ssh)), [false]);
});

await t.test('this host is no peer', async (t) => {
  for (const peer of [addressOf(0), 'localhost'])
    await t.rejects(
      during({ peers: [peer] }, () => {}),
      /is this host/,
    );
  t.throws(() => faults.cutPeers({ peers: [], duration: 1 }), /expected at least one peer/);
});
