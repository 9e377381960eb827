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

/** A busy machine only ever lengthens a round trip, so the shortest tells the delay. */
const shortest = async (address, to = port) => (await volley(address, to, { count: 30, burst: 1 })).times[0];
const isNear = (t, found, wanted, margin, what) =>
  t.ok(Math.abs(found - wanted) <= margin, `${what}: ${found.toFixed(1)}, wanted ${wanted} ± ${margin}`);

await t.test('30% loss is 30% in either direction and family, and spares other peers', async (t) => {
  for (const [direction, family] of [
    ['out', 4],
    ['in', 6],
  ]) {
    const peers = [ONE, '10.77.0.1/31', `${addressOf(1, 6)}/128`];
    const end = await inject(t, 'losePackets', { percent: 30, peers, direction });
    const { lost, errors } = await volley(addressOf(1, family), port, { count: 10_000, gap: 2, wait: 0.5 });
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
  for (const family of [4, 6])
    isNear(t, await shortest(addressOf(1, family)), 50, 2, `IPv${family} round trip`);
  t.ok((await shortest(TWO)) < 25, 'another peer is not delayed');
  await end();

  end = await inject(t, 'delayPackets', { delay: '1500ms', peers: ONE, direction: 'out' });
  const { lost, times } = await volley(ONE, port, { count: 5000, burst: 20, gap: 2 });
  t.equal(lost, 0);
  t.ok(times[0] >= 1500);
  const last = volley(ONE, port, { count: 10 });
  await setTimeout(50);
  await end();
  t.equal((await last).lost, 0, 'what waits when the fault ends is delivered');
});

await t.test('jitter spreads the delay and keeps the order', async (t) => {
  await inject(t, 'delayPackets', { delay: '20ms', jitter: '15ms', ports: port, direction: 'out' });
  const { times } = await volley(ONE, port, { count: 30, burst: 1, gap: 35 });
  t.ok(times[0] >= 5 && times[0] < 18 && times.at(-1) > 25, `from ${times[0]} to ${times.at(-1)}`);
  const { order } = await volley(ONE, port, { count: 100 });
  t.same(
    order,
    order.toSorted((a, b) => a - b),
  );
});

await t.test('the bandwidth is within 10% each way', async (t) => {
  await inject(t, 'limitBandwidth', { rate: '4mbit', peers: ONE });
  const rates = [await bitsPerSecond(t, 1, 'out'), await bitsPerSecond(t, 1, 'in')];
  for (const rate of rates) isNear(t, rate / 1e6, 4, 0.4, 'Mbit/s');
});

await t.test('a target on loopback is hit once each way, and its neighbour is not', async (t) => {
  const [target, neighbour] = [await startServer(t), await startServer(t)];
  const end = await inject(t, 'delayPackets', { delay: '30ms', targets: target.target });
  const endOther = await inject(t, 'limitBandwidth', { rate: '1mbit', ports: target.port });
  for (const address of ['127.0.0.1', '::1', addressOf(0)])
    isNear(t, await shortest(address, target.port), 60, 4, `round trip to ${address}`);
  t.ok((await shortest('127.0.0.1', neighbour.port)) < 25);
  await end();
  const { lost, times } = await volley('127.0.0.1', target.port, { count: 100, size: 1400, burst: 2 });
  t.ok(lost === 0 && times.at(-1) > 300, 'the other fault still delivers, at its rate');
  await endOther();
  t.equal(await networkState(), before);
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
  isNear(t, await shortest(ONE), 50, 4, 'round trip');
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
  const [relay] = pidsMatching(/relay\.js$/);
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
