import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { fault, gremlins, hold, journalFiles } from '../helpers/gremlins.ts';
import { inject } from '../helpers/inject.ts';
import { addressOf, enterLab } from '../helpers/lab.ts';
import { answers } from '../helpers/network.ts';
import { pidsMatching, run, startServer } from '../helpers/processes.ts';
import { enterOwnCgroups, favour } from '../helpers/resources.ts';
import { bitsPerSecond, networkState, volley } from '../helpers/traffic.ts';
import { until } from '../helpers/wait.ts';

enterLab(2);
t.setTimeout(390_000);
const cgroups = enterOwnCgroups();
t.beforeEach((t) => favour(t, cgroups));
const [ONE, TWO] = [addressOf(1), addressOf(2)];
const { port } = await startServer(t, { host: 1 });
await startServer(t, { host: 2, port });
await run(['tc', ...'qdisc add dev br0 root tbf rate 10gbit burst 10m limit 10m'.split(' ')]);
const before = await networkState();

const isNear = (t, found, wanted, margin, what) =>
  t.ok(Math.abs(found - wanted) <= margin, `${what}: ${found.toFixed(1)}, wanted ${wanted} ± ${margin}`);

/** A busy machine only ever lengthens a round trip, so the shortest tells the delay, and one is waited for. */
async function takes(t, wanted, margin, address, to = port) {
  let shortest;
  await until(`a round trip to ${address} takes ${wanted} ms`, async () => {
    [shortest] = (await volley(address, to, { count: 30, burst: 1 })).times;
    return shortest <= wanted + margin;
  });
  isNear(t, shortest, wanted, margin, `round trip to ${address}`);
}

await t.test('30% loss is 30% in either direction and family, and spares other peers', async (t) => {
  for (const [direction, family] of [
    ['out', 4],
    ['in', 6],
  ]) {
    const peers = [ONE, '10.77.0.1/31', `${addressOf(1, 6)}/128`];
    const end = await inject(t, 'losePackets', { percent: 30, peers, direction });
    const { lost, errors } = await volley(addressOf(1, family), port, {
      count: 10_000,
      gap: 2,
      enough: 6700,
    });
    isNear(t, lost / 100, 30, 3, `percent lost, ${direction}`);
    t.same(errors, [], 'the sender is not told');
    t.equal((await volley(addressOf(2, family), port, { count: 100 })).lost, 0);
    isNear(t, Number((await end()).match(/"packets":(\d+)/)[1]), 3000, 300, 'packets reported');
  }
});

await t.test('a 50 ms delay is 50 ms, and loses nothing with thousands of packets in flight', async (t) => {
  let end = await inject(t, 'delayPackets', {
    delay: '50ms',
    peers: [ONE, addressOf(1, 6)],
    direction: 'in',
  });
  for (const family of [4, 6]) await takes(t, 50, 2, addressOf(1, family));
  await takes(t, 0, 25, TWO);
  await end();

  end = await inject(t, 'delayPackets', { delay: '1500ms', peers: ONE, direction: 'out' });
  const { lost, times } = await volley(ONE, port, { count: 5000, burst: 20, gap: 2 });
  t.equal(lost, 0);
  t.ok(times[0] >= 1500);
  const last = volley(ONE, port, { count: 10 });
  // A third of their time, so that they are still waiting.
  await setTimeout(500);
  await end();
  t.equal((await last).lost, 0, 'what waits when the fault ends is delivered');
});

await t.test('jitter spreads the delay and keeps the order', async (t) => {
  await inject(t, 'delayPackets', { delay: '20ms', jitter: '15ms', ports: port, direction: 'out' });
  const { times } = await volley(ONE, port, { count: 30, burst: 1, gap: 35 });
  t.ok(times[0] >= 5 && times[0] < 18 && times.at(-1) > 25, `from ${times[0]} to ${times.at(-1)}`);
  // The kernel itself may swap two as a process changes cores. Jitter that reordered would do so every time.
  const isInOrder = async () => {
    const { lost, order } = await volley(ONE, port, { count: 100, burst: 100 });
    return lost === 0 && order.every((number, index) => number === index);
  };
  t.ok(await until('a volley keeps its order', isInOrder));
});

await t.test('the bandwidth is within 10% each way', async (t) => {
  await inject(t, 'limitBandwidth', { rate: '4mbit', peers: ONE });
  for (const direction of ['out', 'in']) {
    // A busy machine can keep a stream below its limit for a while.
    let rate;
    await until('the stream is up to speed', async () => {
      rate = (await bitsPerSecond(t, 1, direction)) / 1e6;
      return rate >= 3.6;
    });
    isNear(t, rate, 4, 0.4, `Mbit/s ${direction}`);
  }
});

await t.test('a target on loopback is hit once each way, and its neighbour is not', async (t) => {
  const [target, neighbour] = [await startServer(t), await startServer(t)];
  const end = await inject(t, 'delayPackets', { delay: '30ms', targets: target.target });
  const endOther = await inject(t, 'limitBandwidth', { rate: '1mbit', ports: target.port });
  for (const address of ['127.0.0.1', '::1', addressOf(0)]) await takes(t, 60, 4, address, target.port);
  await takes(t, 0, 25, '127.0.0.1', neighbour.port);
  await end();
  const { lost, times } = await volley('127.0.0.1', target.port, { count: 100, size: 1400, burst: 100 });
  t.ok(lost === 0 && times.at(-1) > 300, 'the other fault still delivers, at its rate');
  await endOther();
  t.equal(await networkState(), before);
});

await t.test("a local peer's port is hit whatever address its client has", async (t) => {
  const servers = ['127.0.0.2', '127.0.0.3', '::1'];
  for (const address of servers) await startServer(t, { port, flags: [`--address=${address}`] });
  await inject(t, 'losePackets', { percent: 100, peers: ['127.0.0.2', '::1/128'], ports: port });
  const [first, second, third] = servers.map((address) => ['tcp', address, port]);
  t.same(await answers(0, [first, third], 0.3), [false, false]);
  t.same(await answers(0, [second], 20), [true]);
});

await t.test('in a container with a read-only /proc/sys, a queue works or changes nothing', async (t) => {
  const script = 'mount --bind -o ro /proc/sys /proc/sys; exec setpriv --bounding-set=-sys_admin "$@"';
  const contained = { prefix: ['unshare', '--mount', 'sh', '-ec', script, 'sh'] };
  const end = await inject(t, 'limitBandwidth', { rate: '100kbit', peers: ONE }, contained);
  const { lost, times } = await volley(ONE, port, { count: 5, size: 1000 });
  t.ok(lost === 0 && times.at(-1) >= 200);
  await end();
  t.match(await gremlins(fault('limitBandwidth', { rate: '1mbit', ports: 9, duration: 1 }), contained), {
    exitCode: 1,
    stderr: /route_localnet, which cannot be written here/,
  });
  t.same(journalFiles(), []);
  t.equal(await networkState(), before);
});

await t.test('a delay is reported as it was given', async (t) => {
  const call = fault('delayPackets', { delay: '1250ms', jitter: '200us', duration: 1 });
  t.match((await gremlins([...call, '--dry-run'])).stdout, 'by 1.25s ± 0.2ms');
});

await t.test('delay, loss and a rate limit hold at once, and end one by one in any order', async (t) => {
  const options = {
    delayPackets: { delay: '40ms' },
    losePackets: { percent: 30 },
    limitBandwidth: { rate: '1mbit' },
  };
  const names = Object.keys(options);
  const inForce = async () => {
    const { lost } = await volley(ONE, port, { count: 60, wait: 0.5 });
    // 60 kB, of which about 42 are left to take 0.3 s at the limit.
    const { times } = await volley(ONE, port, { count: 60, burst: 1, gap: 0, size: 1000, wait: 0.5 });
    const seen = [times[0] >= 40, lost > 0, times.at(-1) - times[0] > 140];
    return names.filter((_name, index) => seen[index]).join();
  };
  for (const order of [
    [0, 1, 2],
    [2, 0, 1],
    [1, 2, 0],
  ]) {
    const ends = await Promise.all(
      names.map((name) => inject(t, name, { ...options[name], peers: ONE, direction: 'out' })),
    );
    const left = new Set(names);
    for (const index of order) {
      t.ok(
        await until(`${[...left]} show`, async () => (await inForce()) === [...left].join()),
        `${[...left]}`,
      );
      await ends[index]();
      left.delete(names[index]);
    }
    t.equal(await networkState(), before, 'only the foreign qdisc is left');
  }
});

await t.test('two delays add up', async (t) => {
  await Promise.all(
    ['20ms', '30ms'].map((delay) => inject(t, 'delayPackets', { delay, peers: ONE, direction: 'in' })),
  );
  await takes(t, 50, 4, ONE);
});

await t.test('SSH is spared unless told otherwise', async (t) => {
  await startServer(t, { port: 22 });
  const other = await startServer(t);
  const probes = [4, 6].map((family) => ['tcp', addressOf(0, family), 22]);
  const end = await inject(t, 'losePackets', { percent: 100 });
  await run(['ip', 'neighbour', 'flush', 'all'], { host: 1 });
  t.same(await answers(1, probes, 20), [true, true]);
  t.same(await answers(1, [['tcp', addressOf(0), other.port]], 0.3), [false]);
  await end();
  await inject(t, 'losePackets', { percent: 100, spareSsh: false });
  t.same(await answers(1, probes, 0.3), [false, false]);
  const refused = await gremlins(fault('losePackets', { percent: 1, ports: 22, duration: 1 }));
  t.match(refused, { exitCode: 1, stderr: /would hit SSH.*spareSsh: false/ });
});

await t.test('the kernel ends a loss with gremlins and its watchdog dead', async (t) => {
  const { running } = await hold(t, fault('losePackets', { percent: 100, peers: ONE, duration: 2 }));
  running.kill('SIGSTOP');
  for (const pid of [...pidsMatching(/^gremlins-watchdog/), running.pid]) process.kill(pid, 'SIGKILL');
  t.same(await answers(0, [['udp', ONE, port]], 30), [true]);
  await gremlins(['heal']);
  t.equal(await networkState(), before);
});

await t.test('a delay whose relay dies is ended, and does not become a cut', async (t) => {
  const { running } = await hold(t, fault('delayPackets', { delay: '5ms', peers: ONE, duration: 600 }));
  const [relay] = pidsMatching(/relay\.cjs$/);
  if (!relay) return t.match(await run(['tc', 'qdisc']), /netem/, 'this kernel needs no relay');
  process.kill(relay, 'SIGKILL');
  t.match(await running, { exitCode: 1, stderr: /the relay died/ });
  t.equal(await networkState(), before);
});

await t.test('what cannot work here changes nothing', async (t) => {
  await run([
    'bash',
    '-ec',
    'ip tuntap add tunnel mode tun; ip address add 10.78.0.1/24 dev tunnel; ip link set tunnel up',
  ]);
  const tunnelled = await gremlins(
    fault('limitBandwidth', { rate: '1mbit', peers: '10.78.0.2', duration: 1 }),
  );
  t.match(tunnelled, { exitCode: 1, stderr: /reached through tunnel, which is not Ethernet/ });
  await run(['ip', 'link', 'delete', 'tunnel']);
  t.same(journalFiles(), []);
  t.equal(await networkState(), before);
});
