import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { faults, metafaults } from '../../src/index.ts';
import { clusterModule, makeCertificate, startDaemon, startEtcd } from '../helpers/cluster.ts';
import { gremlins, hold } from '../helpers/gremlins.ts';
import { addressOf, enterLab, scratch } from '../helpers/lab.ts';
import { isRunning, isStopped, run, start, succeeds } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab(2);
const [etcd] = (await startEtcd(t, [1])).urls;
const etcdctl = (...values) => run(['etcdctl', `--endpoints=${etcd}`, ...values]);
const slots = async (key) =>
  (await etcdctl('get', '--prefix', '--keys-only', `${key}/`)).split('\n').filter(Boolean);
const sleeper = (t) => start(t, ['sleep', '1000']);
const atMost = (fault, options) => metafaults.atMost(1, fault, { etcd, maxDuration: 60, ...options });

await t.test(
  'ten daemons under atMost(2) never show three faults, also when a holder is killed',
  async (t) => {
    const victims = Array.from({ length: 10 }, () => sleeper(t));
    const module = clusterModule(`
    const pause = faults.pauseDaemons([{ pid: process.env.VICTIM }], 0.3);
    const limited = metafaults.atMost(2, pause, { etcd: '${etcd}', key: 'ten', maxDuration: 2, margin: 4 });
    export const profile = [triggers.Poisson(0.3, limited)];`);
    const hit = new Set();
    let most = 0;
    const stopped = () => victims.filter(isStopped);
    const sampler = setInterval(() => {
      // A sweep takes time, so only those that two sweeps both find were stopped at one moment.
      const together = stopped().filter(isStopped);
      most = Math.max(most, together.length);
      for (const pid of together) hit.add(pid);
    }, 4);
    t.teardown(() => clearInterval(sampler));
    const daemons = await Promise.all(
      victims.map((pid) => startDaemon(t, ['-p', module], { ready: /seed/, env: { VICTIM: `${pid}` } })),
    );
    await until(
      'two faults have run at once, and half the nodes have had one',
      () => most >= 2 && hit.size >= 5,
    );

    // Frozen first, to be sure that it has not let go by the time it is killed.
    const { daemon, victim } = await until('a daemon is caught holding a slot', () => {
      const [victim] = stopped();
      const { daemon } = daemons[victims.indexOf(victim)] ?? {};
      daemon?.kill('SIGSTOP');
      return (
        daemon &&
        setTimeout(20).then(() => (isStopped(victim) ? { daemon, victim } : void daemon.kill('SIGCONT')))
      );
    });
    daemon.kill('SIGKILL');
    const isHeld = async () => (await etcdctl('get', '--prefix', 'ten/')).includes(`(pid ${daemon.pid})`);
    t.ok(await isHeld(), 'the slot outlasts its holder');
    await until('the lease lapses', async () => !(await isHeld()) || setTimeout(300));
    t.ok(isRunning(victim), 'and its fault');
    t.equal(most, 2);
    await until('both slots are in use again', () => stopped().length === 2);
    t.equal(most, 2);
  },
);

await t.test(
  'a full house skips, naming the holder; with wait, the next in line gets the slot',
  async (t) => {
    const leases = () => etcdctl('lease', 'list');
    // A daemon that was stopped while it asked for a lease never learnt its id. Such a lease holds no slot.
    await until('earlier leases lapse', async () => (await leases()) === 'found 0 leases' || setTimeout(200));
    const order = [];
    const key = 'one';
    await metafaults.during(atMost(faults.pauseDaemons([{ pid: sleeper(t) }], 60), { key }), async () => {
      t.same(await slots(key), ['one/0']);
      await t.rejects(atMost(() => order.push('skipped'), { key })(), {
        name: 'SkipError',
        message: /is taken, by .* \(pid \d+\)/,
      });
      await atMost(() => order.push('other key'), { key: 'on' })();
    })();
    const slow = (name) => atMost((ctx) => ctx.sleep(0.1).then(() => order.push(name)), { key, wait: 60 });
    await Promise.all([slow('a')(), slow('b')()]);
    t.same(order.sort(), ['a', 'b', 'other key']);
    await t.rejects(atMost(() => Promise.reject(new Error('no luck')), { key })(), /no luck/);
    t.same([await slots(key), await leases()], [[], 'found 0 leases'], 'nothing is left in etcd');
  },
);

await t.test('the fault is ended at maxDuration, even when its gremlins is frozen', async (t) => {
  const pid = sleeper(t);
  await atMost(faults.pauseDaemons([{ pid }], 600), { key: 'long', maxDuration: 2 })();
  t.ok(isRunning(pid));
  const module =
    clusterModule(`export const long = metafaults.atMost(1, faults.pauseDaemons([{ pid: ${pid} }], 600),
    { etcd: '${etcd}', key: 'long', maxDuration: 3 });`);
  const { running } = await hold(t, ['-m', module, '-f', 'long']);
  running.kill('SIGSTOP');
  await until('the watchdog ends the pause', () => isRunning(pid));
  t.same(await slots('long'), ['long/0'], 'while the slot is still held');
});

await t.test('the slot outlasts a fault that cuts its holder off, and an undo that is slow', async (t) => {
  const module = clusterModule(`
    const options = { etcd: '${etcd}', maxDuration: 2, margin: 4 };
    export const cut = metafaults.atMost(1, faults.failNetwork(null, 600), { ...options, key: 'cut', maxDuration: 5 });
    export const undo = metafaults.atMost(1, (ctx) => {
      ctx.scope.defer(() => new Promise((resolve) => process.once('SIGUSR2', resolve)));
      return ctx.sleep(600);
    }, { ...options, key: 'undo' });`);
  const undo = gremlins(['-m', module, '-f', 'undo']);
  t.teardown(() => void undo.kill('SIGKILL'));
  const { running } = await hold(t, ['-m', module, '-f', 'cut'], { host: 2 });
  t.same(await slots('cut'), ['cut/0']);
  t.equal((await running).exitCode, 0);
  t.same(await slots('cut'), [], 'it is given back once the network is');

  await undo.logged(/ending the fault at its maxDuration/);
  await setTimeout(5500);
  t.same(await slots('undo'), ['undo/0'], 'a lease of 6s is renewed while the undo runs');
  undo.kill('SIGUSR2');
  t.equal((await undo).exitCode, 0);
});

await t.test('with etcd unreachable the fault is skipped; one member that answers is enough', async (t) => {
  const dead = `http://${addressOf(2)}:2379`;
  let runs = 0;
  await t.rejects(atMost(() => runs++, { etcd: dead, key: 'k' })(), {
    name: 'SkipError',
    message: /etcd is unreachable .*ECONNREFUSED/,
  });
  t.equal(runs, 0);
  await atMost(() => runs++, { etcd: [dead, etcd], key: 'k' })();
  t.equal(runs, 1);

  const once = await gremlins([
    '-f',
    `metafaults.atMost(1, () => {}, { etcd: '${dead}', key: 'k', maxDuration: 5 })`,
  ]);
  t.match(once, { exitCode: 1, stdout: /0 run, 1 skipped/, stderr: /etcd is unreachable/ });

  const module = clusterModule(`export const profile = [triggers.Periodic(0.05,
    metafaults.atMost(1, () => process.exit(9), { etcd: '${dead}', key: 'k', maxDuration: 5 }))];`);
  await startDaemon(t, ['-p', module], { ready: /(warning: skipped: etcd is unreachable.*){2}/s });
});

await t.test('etcd over TLS', async (t) => {
  const { cert, key } = await makeCertificate([addressOf(2)]);
  const { urls } = await startEtcd(t, [2], [`--cert-file=${cert}`, `--key-file=${key}`], 'https');
  await t.rejects(atMost(() => {}, { etcd: urls, key: 'k' })(), /self.signed/);
  await t.resolves(atMost(() => {}, { etcd: urls, key: 'k', tls: { ca: cert, cert, key } })());
});

await t.test('bad options', async (t) => {
  t.throws(
    () => metafaults.atMost(0, () => {}, { etcd, key: 'k', maxDuration: 1 }),
    /n: expected a number of slots/,
  );
  t.throws(() => metafaults.atMost(1, () => {}, { etcd, key: 'k' }), /maxDuration: expected a duration/);
  t.throws(() => atMost(() => {}, { etcd: 'localhost:2379', key: 'k' }), /etcd\[0\]: expected a URL/);
});

await t.test('an etcd that cannot be asked is explained by its true cause', async (t) => {
  const folder = scratch(0o700);
  const client = 'http://127.0.0.1:3379';
  writeFileSync(
    `${folder}/etcd.yml`,
    `data-dir: ${folder}/data\nlisten-client-urls: ${client}\nadvertise-client-urls: ${client}\n`,
  );
  start(t, ['etcd', '--config-file', `${folder}/etcd.yml`]);
  await until('it serves', () => succeeds(['etcdctl', `--endpoints=${client}`, 'get', 'x']));
  await t.rejects(atMost(() => {}, { etcd: client, key: 'off' })(), /needs enable-grpc-gateway: true/);

  const refusal =
    'CommonName of client sending a request against gateway will be ignored and not used as expected\n';
  const guarded = createServer((_request, response) => response.writeHead(400).end(refusal)).listen(
    3380,
    '127.0.0.1',
  );
  t.teardown(() => void guarded.close().closeAllConnections());
  await t.rejects(
    atMost(() => {}, { etcd: 'http://127.0.0.1:3380', key: 'named' })(),
    /refuses a certificate that has a common name/,
  );
});
