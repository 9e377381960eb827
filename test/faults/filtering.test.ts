import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { execa } from 'execa';
import t from 'tap';
import { fault, gremlins, hold } from '../helpers/gremlins.ts';
import { inject } from '../helpers/inject.ts';
import { addressOf, enterLab } from '../helpers/lab.ts';
import { answers, firewallRules, reaches } from '../helpers/network.ts';
import { fixture, procFile, run, startServer } from '../helpers/processes.ts';
import { enterOwnCgroups } from '../helpers/resources.ts';
import { networkState, refusal, volley } from '../helpers/traffic.ts';

enterLab(2);
t.setTimeout(390_000);
enterOwnCgroups();
const [HERE, ONE, TWO] = [0, 1, 2].map((host) => addressOf(host));

/** A process with no listener, which connects where it is told to. */
function startClient(t) {
  const child = execa(process.execPath, [fixture('client.js')], { reject: false });
  t.teardown(() => void child.kill('SIGKILL'));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const ask = async (...request) => {
    child.stdin.write(`${JSON.stringify(request)}\n`);
    return (await lines.next()).value;
  };
  return { pid: child.pid, ask };
}

async function open(address, port) {
  const socket = connect(port, address).on('error', () => {});
  await once(socket, 'connect');
  return socket.unref();
}

for (const backEnd of ['iptables-nft', 'iptables-legacy']) {
  await t.test(`isolation cuts what the process opened, before and after, under ${backEnd}`, async (t) => {
    const { port } = await startServer(t, { host: 1 });
    const [victim, twin] = [startClient(t), startClient(t)];
    const places = [ONE, addressOf(1, 6)];
    for (const client of [victim, twin])
      for (const address of places)
        t.equal(await client.ask(`old ${address}`, address, port, 20), 'answered');
    const cgroups = procFile(victim.pid, 'cgroup');
    await run([backEnd, '-I', 'INPUT', '-j', 'ACCEPT']);
    const end = await inject(
      t,
      'isolateDaemons',
      { targets: { pid: victim.pid } },
      { env: { GREMLINS_IPTABLES: backEnd } },
    );
    for (const name of places.flatMap((address) => [`old ${address}`, `new ${address}`])) {
      t.equal(await victim.ask(name, name.slice(4), port, 0.2), 'silence', name);
      t.equal(await twin.ask(name, name.slice(4), port, 20), 'answered', 'its twin carries on');
    }
    await end();
    t.equal(await victim.ask(`old ${ONE}`, ONE, port, 30), 'answered', 'the old connection recovers');
    t.equal(procFile(victim.pid, 'cgroup'), cgroups);
    await run([backEnd, '-D', 'INPUT', '-j', 'ACCEPT']);
    t.same(await firewallRules(0, backEnd.slice(8)), []);
  });
}

await t.test('a one-way isolation reaches the sockets that are opened later, on loopback too', async (t) => {
  const { port } = await startServer(t);
  await startServer(t, { host: 1, port });
  const before = await networkState();
  const [victim, twin] = [startClient(t), startClient(t)];
  const order = { targets: { pid: victim.pid }, direction: 'in' };
  let end = await inject(t, 'isolateDaemons', order);
  for (const address of ['127.0.0.1', '::1']) {
    t.equal(await victim.ask(address, address, port, 0.3), 'silence', address);
    t.equal(await twin.ask(address, address, port, 20), 'answered');
  }
  await end();
  end = await inject(t, 'isolateDaemons', { ...order, peers: [ONE, 'fd77::/64'], ports: port });
  t.equal(await victim.ask('named', ONE, port, 0.3), 'silence');
  t.equal(await victim.ask('other', '127.0.0.1', port, 20), 'answered');
  await end();
  t.equal(await networkState(), before);
});

await t.test('nothing arrives at a port that an isolated process opens later', async (t) => {
  const code = `process.on('SIGUSR2', () => require('dgram').createSocket('udp4').on('message', (text) => console.log('' + text))
    .bind(7900, () => console.log('bound'))); console.log('ready'); setInterval(() => {}, 1e6)`;
  const child = execa(process.execPath, ['-e', code], { reject: false });
  t.teardown(() => void child.kill('SIGKILL'));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const send = (text) => run(['bash', '-c', `echo -n ${text} >/dev/udp/${HERE}/7900`], { host: 1 });
  await lines.next();
  const end = await inject(t, 'isolateDaemons', { targets: { pid: child.pid } });
  child.kill('SIGUSR2');
  await lines.next();
  await send('during');
  await end();
  await send('after');
  t.equal((await lines.next()).value, 'after');
});

await t.test('an isolated server is cut on loopback too, or only from the named peers', async (t) => {
  const [{ target, port }, neighbour] = [await startServer(t), await startServer(t)];
  const end = await inject(t, 'isolateDaemons', { targets: target });
  const probes = (address) => ['tcp', 'udp'].map((protocol) => [protocol, address, port]);
  t.same(await answers(0, probes('127.0.0.1'), 0.3), [false, false]);
  t.same(await answers(1, probes(addressOf(0, 6)), 0.3), [false, false]);
  t.ok(await reaches(1, HERE, neighbour.port));
  await inject(t, 'isolateDaemons', { targets: target, peers: '10.77.0.0/31' });
  await end();
  t.notOk(await reaches(1, HERE, port, 0.3), 'the second isolation stands');
  t.ok(await reaches(2, HERE, port));
});

await t.test(
  'the ports of an isolated server stay cut when it restarts, and the rest is warned of',
  async (t) => {
    const { target, port } = await startServer(t);
    const { running } = await hold(t, fault('isolateDaemons', { targets: target, duration: 600 }));
    t.match(await gremlins(fault('killDaemons', [target], 'SIGKILL', 0)), { exitCode: 0 });
    await running.logged(/has exited.* not on connections that it opens/);
    t.notOk(await reaches(1, HERE, port, 0.3));
  },
);

await t.test('a reset ends idle connections at once, refuses new ones, and spares the rest', async (t) => {
  const { port } = await startServer(t, { host: 1 });
  await startServer(t, { host: 2, port });
  await startServer(t, { port: 22 });
  const doomed = [await open(ONE, port), await open(addressOf(1, 6), port)];
  const spared = [await open(TWO, port), await open('127.0.0.1', 22)];
  const failures = Promise.all(doomed.map((socket) => once(socket.ref(), 'error')));
  const end = await inject(t, 'resetConnections', { peers: [ONE, addressOf(1, 6), '127.0.0.1'] });
  t.match(await failures, [[{ code: /ECONN/ }], [{ code: /ECONN/ }]]);
  t.equal(await refusal(ONE, port), 'ECONNREFUSED');
  t.equal((await volley(ONE, port, { count: 3 })).lost, 0, 'UDP is left alone');
  for (const socket of spared) {
    socket.ref().write('still here');
    t.equal(String(await once(socket, 'data')), 'still here');
    socket.destroy();
  }
  t.match(await end(), /"connections":2/);
  t.equal(await refusal(ONE, port), undefined);
});

await t.test('a reset reaches the connections that a dual-stack server has accepted', async (t) => {
  const { target, port } = await startServer(t);
  const socket = await open('127.0.0.1', port);
  socket.write('x');
  await once(socket.ref(), 'data');
  const failure = once(socket, 'error');
  await inject(t, 'resetConnections', { targets: target });
  t.match(await failure, [{ code: 'ECONNRESET' }]);
  t.equal(await refusal('::1', port), 'ECONNREFUSED');
});

await t.test('DNS fails for all, also at a local resolver, or for one process', async (t) => {
  await startServer(t, { host: 1, port: 53 });
  await startServer(t, { port: 53 });
  const [victim, twin] = [startClient(t), startClient(t)];
  let end = await inject(t, 'failDns', {});
  for (const server of [ONE, '127.0.0.1']) {
    const resolver = new Resolver({ tries: 1 });
    resolver.setServers([server]);
    await t.rejects(resolver.resolve4('example.test'), { code: 'ECONNREFUSED' });
    t.equal(await refusal(server, 53), 'ECONNREFUSED');
  }
  await end();
  end = await inject(t, 'failDns', { targets: { pid: victim.pid } });
  t.equal(await victim.ask('query', '127.0.0.1', 53, 20), 'ECONNREFUSED');
  t.equal(await twin.ask('query', '127.0.0.1', 53, 20), 'answered');
  await end();
  t.equal(await victim.ask('again', '127.0.0.1', 53, 20), 'answered');
});

await t.test('a fault that nothing met says so', async (t) => {
  const { stderr } = await gremlins(fault('failDns', { duration: 0.05 }));
  t.match(stderr, /it hit no traffic/);
});
