// The built-ins in a node, which none of them knows of.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { identityOf, readProcess } from '../../src/host/proc.ts';
import { faults, metafaults } from '../../src/index.ts';
import { gremlins, hold, journalFiles, writeModule } from '../helpers/gremlins.ts';
import { addressOf, enterLab, scratch } from '../helpers/lab.ts';
import { answers, firewallRules, reaches } from '../helpers/network.ts';
import { isRunning, isStopped, procFile, start, startServer } from '../helpers/processes.ts';
import { networkState } from '../helpers/traffic.ts';
import { until } from '../helpers/wait.ts';

enterLab(3);
const servers = [];
for (const host of [0, 1, 2]) servers.push(await startServer(t, { host, port: 7000 }));

async function nodeOn(host) {
  const pid = start(t, ['sleep', '6000'], { host });
  await until('it is in the network', () => procFile(pid, 'comm') === 'sleep\n');
  return { name: `n${host}`, anchor: identityOf(readProcess(pid)), folder: scratch() };
}

const node = await nodeOn(1);
const on = (where, fault) => metafaults.sequence((ctx) => ctx.run(fault, { node: where }));
const during = (fault, body) => metafaults.during(on(node, fault), body)();
const probes = [1, 2].map((host) => ['tcp', addressOf(host), 7000]);
const states = () => Promise.all([0, 1, 2].map(networkState));
const duration = 600;

for (const fault of [
  faults.cutPeers({ peers: [addressOf(0)], duration }),
  faults.failNetwork(null, duration),
  faults.dropPacketsToDaemons([{ port: 7000 }], duration),
  faults.losePackets({ percent: 100, duration }),
  faults.delayPackets({ delay: '5s', ports: [7000], duration }),
  faults.resetConnections({ ports: [7000], duration }),
]) {
  await t.test(`${fault.name} acts on the node's network alone`, async (t) => {
    const before = await states();
    await during(fault, async () => {
      t.same(await answers(0, [probes[0]]), [false]);
      t.ok(await reaches(0, addressOf(2), 7000));
      const [here, , other] = await states();
      t.same([here, other], [before[0], before[2]]);
    });
    t.ok(await reaches(0, addressOf(1), 7000));
    t.same(await states(), before);
  });
}

await t.test("targets are looked for among the node's processes, and come back there", async (t) => {
  await during(faults.pauseDaemons([{ port: 7000 }], duration), () =>
    t.same(
      servers.map(({ pid }) => isStopped(pid)),
      [false, true, false],
    ),
  );
  await on(node, faults.killDaemons([{ args: 'server.js' }], 'SIGKILL', 0))();
  t.same(
    servers.map(({ pid }) => isRunning(pid)),
    [true, false, true],
  );
  t.ok(await reaches(0, addressOf(1), 7000));
});

await t.test("paths start from the node's folder, and commands run there, in its network", async (t) => {
  writeFileSync(join(node.folder, 'wal'), 'abcdef');
  await on(node, faults.truncateFile({ path: 'wal', bytes: 2 }))();
  t.equal(readFileSync(join(node.folder, 'wal'), 'utf8'), 'abcd');
  await on(node, faults.command({ run: ['sh', '-c', 'ip -brief address >seen'] }))();
  t.match(readFileSync(join(node.folder, 'seen'), 'utf8'), `${addressOf(1)}/24`);
});

await t.test('what a node shares with the host is refused', async (t) => {
  await t.rejects(
    on(node, faults.skewClock({ offset: '+5m', duration: 1 }))(),
    /n1 shares the clock with this host/,
  );
});

await t.test(
  'the watchdog heals in the node, and a replay does not hit this host in its place',
  async (t) => {
    const trace = join(scratch(), 'trace.jsonl');
    const cut = `faults.cutPeers({ peers: ['${addressOf(0)}'], duration: 600 })`;
    const module = writeModule(
      `export const cut = metafaults.sequence((ctx) => ctx.run(${cut}, { node: ${JSON.stringify(node)} }));`,
    );
    const { running } = await hold(t, ['-m', module, '-f', 'cut', '--trace', trace]);
    t.match(`${await firewallRules(1)}`, /gremlins/);
    running.kill('SIGKILL');
    await until('it is healed', () => journalFiles().length === 0);
    t.notMatch(`${await firewallRules(1)}`, /gremlins/);
    t.match(
      (await gremlins(['replay', trace, '--dry-run'])).stderr,
      /cutPeers ran in the node n1, and is not repeated/,
    );
  },
);

await t.test('a node that has gone is skipped, and its undo leaves this host alone', async (t) => {
  const gone = await nodeOn(3);
  const cut = on(gone, faults.cutPeers({ peers: [addressOf(2)], duration }));
  const before = await networkState(0);
  await metafaults
    .during(cut, async () => {
      process.kill(gone.anchor.pid, 'SIGKILL');
      await until('it has gone', () => !existsSync(`/proc/${gone.anchor.pid}`));
    })()
    .catch(() => {});
  t.same(journalFiles(), []);
  await t.rejects(cut(), /the node n3 is not running/);
  t.same(await networkState(0), before);
});
