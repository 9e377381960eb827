import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { fault, freshState, gremlins, hold, readTrace } from '../helpers/gremlins.ts';
import { addressOf, enterLab, scratch } from '../helpers/lab.ts';
import { answers, firewallRules, reaches } from '../helpers/network.ts';
import { AS_NOBODY, procFile, run, start, startServer } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab(2);
t.beforeEach(() => void freshState());

const drop = (target, duration = 600) => fault('dropPacketsToDaemons', [target], duration);
const everyWay = (host, port) =>
  ['tcp', 'udp'].flatMap((protocol) => [4, 6].map((family) => [protocol, addressOf(host, family), port]));

async function end({ running }) {
  running.kill('SIGINT');
  return running;
}

for (const [host, backEnd] of [
  [1, '-nft'],
  [2, '-legacy'],
]) {
  await t.test(
    `iptables${backEnd}: old and new connections are cut under accept-all, twice, and foreign rules stay`,
    async (t) => {
      const [server, neighbour] = [await startServer(t, { host }), await startServer(t, { host })];
      for (const family of ['iptables', 'ip6tables']) {
        for (const rule of [
          '-A INPUT -j ACCEPT',
          '-t mangle -A INPUT -j ACCEPT',
          '-t mangle -N KUBE-X',
          '-t mangle -A KUBE-X -j RETURN',
        ]) {
          await run([`${family}${backEnd}`, ...rule.split(' ')], { host });
        }
      }
      const before = await firewallRules(host, backEnd);
      const open = connect(server.port, addressOf(host));
      t.teardown(() => open.destroy());
      await once(open, 'connect');

      for (const round of [1, 2]) {
        const held = await hold(t, drop(server.target), {
          host,
          env: { GREMLINS_IPTABLES: `iptables${backEnd}` },
        });
        t.notSame(await firewallRules(host, backEnd), before, `round ${round} uses this back end`);
        await run([`iptables${backEnd}`, '-I', 'INPUT', '-j', 'ACCEPT'], { host });
        const echo = once(open, 'data');
        open.write('ping');
        t.same(await answers(0, everyWay(host, server.port)), [false, false, false, false]);
        t.equal(await Promise.race([echo, setTimeout(0, 'silence')]), 'silence');
        t.same(
          await answers(0, everyWay(host, neighbour.port), 20),
          [true, true, true, true],
          'its neighbour is not hit',
        );
        await run([`iptables${backEnd}`, '-D', 'INPUT', '1'], { host });

        const { events } = readTrace(await end(held));
        t.ok(events.find(({ type }) => type === 'reverted').measures.packets >= 5, 'the packets are counted');
        t.equal(String(await echo), 'ping', 'the open connection carries on');
        t.same(await firewallRules(host, backEnd), before);
      }
    },
  );
}

await t.test('overlapping cuts end one by one, in either order', async (t) => {
  const { target, port } = await startServer(t);
  for (const order of [
    [0, 1],
    [1, 0],
  ]) {
    const holders = [await hold(t, drop(target)), await hold(t, drop(target))];
    await end(holders[order[0]]);
    t.notOk(await reaches(1, addressOf(0), port, 0.4));
    await end(holders[order[1]]);
    t.ok(await reaches(1, addressOf(0), port));
  }
});

await t.test('a twin on the same port of another address is not hit', async (t) => {
  const { target, port } = await startServer(t, { flags: ['--address=127.0.0.1'] });
  await startServer(t, { port, flags: ['--address=127.0.0.2'] });
  await hold(t, drop(target));
  t.notOk(await reaches(0, '127.0.0.1', port, 0.4));
  t.ok(await reaches(0, '127.0.0.2', port));
});

await t.test('a dry run names the pid, the port and the rules', async (t) => {
  const { pid, target, port } = await startServer(t);
  const { stdout } = await gremlins([...drop(target, 5), '--dry-run']);
  t.match(stdout, `(pid ${pid}) on port ${port} for 5s`);
  t.match(stdout, new RegExp(`nft add rule inet gremlins_\\w+ .* udp dport ${port} counter name hit drop`));
  const older = await gremlins([...drop(target, 5), '--dry-run'], { env: { GREMLINS_IPTABLES: 'iptables' } });
  t.match(older.stdout, new RegExp(`ip6tables -t mangle -A GREMLINS-\\w+-IN -p udp --dport ${port} -j DROP`));
});

await t.test('a rule with no hits is reported, and a process with no port is no silent no-op', async (t) => {
  t.match(await gremlins(drop((await startServer(t)).target, 0)), {
    exitCode: 0,
    stderr: /warning: .*0 packets.*hit no traffic/,
  });
  t.match(await gremlins(drop({ pid: start(t, ['sleep', '600']) })), {
    exitCode: 1,
    stderr: /listens on no port/,
  });
});

await t.test('a missing privilege or program is a clear error, and nothing changes', async (t) => {
  const { target } = await startServer(t, { prefix: AS_NOBODY });
  const env = { GREMLINS_STATE_DIR: `${scratch(0o1777)}/state` };
  t.match(await gremlins(drop(target), { prefix: AS_NOBODY, env }), {
    exitCode: 1,
    stderr: /needs root .*sudo/,
  });
  const hidden = ['unshare', '--mount', 'sh', '-c', 'mount -t tmpfs none /usr/sbin && exec "$@"', 'sh'];
  t.match(await gremlins(drop(target), { prefix: hidden }), {
    exitCode: 1,
    stderr: /not installed.*apt-get install iptables/,
  });
  t.match(
    (await gremlins(['doctor'], { prefix: hidden })).stdout,
    /^no +cut IPv4 traffic .*apt-get install iptables/m,
  );
  t.same(await firewallRules(), []);
});

await t.test('a cut of every address spares the one address on which another has the port', async (t) => {
  const code = `const socket = require('dgram').createSocket({ type: 'udp4', reuseAddr: true }).bind(7900, process.argv[1]);
    socket.on('message', (message, from) => socket.send(message, from.port, from.address));`;
  const [pid] = ['0.0.0.0', '127.0.0.2'].map((address) => start(t, [process.execPath, '-e', code, address]));
  const probes = ['127.0.0.1', '127.0.0.2'].map((address) => ['udp', address, 7900]);
  await until('both listen', () => procFile(pid, 'net/udp').match(/:1EDC /g)?.length === 2);
  await hold(t, drop({ pid }));
  t.same([await answers(0, [probes[0]]), await answers(0, [probes[1]], 20)], [[false], [true]]);
});
