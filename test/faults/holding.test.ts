import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fault, gremlins, hold, journalFiles, readTrace } from '../helpers/gremlins.ts';
import { addressOf, enterLab, scratch } from '../helpers/lab.ts';
import { firewallRules, reaches } from '../helpers/network.ts';
import { isRunning, isStopped, run, start, startServer } from '../helpers/processes.ts';
import { enterOwnCgroups, smallDisk } from '../helpers/resources.ts';
import { until } from '../helpers/wait.ts';

enterLab(1);
enterOwnCgroups();
const peer = await startServer(t, { host: 1 });
const isCut = async () => !(await reaches(0, addressOf(1), peer.port, 0.3));

/** Has the fault undone from outside, and requires it to come back with the gap in its trace. */
async function putBack(t, values, disturb, isHolding, options) {
  const { running } = await hold(t, values, options);
  await disturb();
  await running.logged(/"type":"lapsed"/);
  t.ok(await isHolding(), 'it holds again');
  running.kill('SIGTERM');
  const result = await running;
  t.equal(result.exitCode, 143);
  t.match(
    readTrace(result).events.filter(({ type }) => type === 'lapsed'),
    [{ gap: Number, reason: String }],
  );
  t.same(journalFiles(), []);
}

await t.test('a cut is put back after the firewall is reloaded', async (t) => {
  const cut = fault('cutPeers', { peers: addressOf(1), duration: 600 });
  for (const [backEnd, reload] of [
    ['nft', 'nft flush ruleset'],
    ['legacy', 'iptables-legacy -t mangle -F'],
    ['nft', 'iptables-nft -t mangle -I INPUT -j ACCEPT'],
  ]) {
    await putBack(t, cut, () => run(reload.split(' ')), isCut, {
      env: { GREMLINS_IPTABLES: `iptables-${backEnd}` },
    });
    t.notMatch((await firewallRules(0, `-${backEnd}`)).join(), 'GREMLINS', `nothing is left after ${reload}`);
  }
  const flush = () => run(['nft', 'flush', 'ruleset']);
  await putBack(t, fault('losePackets', { peers: addressOf(1), percent: 100, duration: 600 }), flush, isCut);
  const own = await startServer(t);
  const isIsolated = async () => !(await reaches(1, addressOf(0), own.port, 0.3));
  await putBack(t, fault('isolateDaemons', { targets: [own.target], duration: 600 }), flush, isIsolated);
  t.notMatch(await run(['nft', 'list', 'ruleset']), /gremlins/i);
  t.ok(await reaches(0, addressOf(1), peer.port));
});

await t.test('a pause and a freeze are put back', async (t) => {
  const pid = start(t, ['sleep', '600']);
  await putBack(
    t,
    fault('pauseDaemons', [{ pid }], 600),
    () => process.kill(pid, 'SIGCONT'),
    () => isStopped(pid),
  );
  t.ok(isRunning(pid));
  const path = await smallDisk(t);
  const isFrozen = () =>
    run(['fsfreeze', '--freeze', path]).then(
      () => false,
      () => true,
    );
  await putBack(
    t,
    fault('freezeDisk', { path, duration: 600 }),
    () => run(['fsfreeze', '--unfreeze', path]),
    isFrozen,
  );
  t.notOk(await isFrozen());
  await run(['fsfreeze', '--unfreeze', path]);
});

await t.test('a lapse that is found only at the end fails the fault', async (t) => {
  const pid = start(t, ['sleep', '600']);
  const script = `while :; do kill -CONT ${pid}; sleep 0.01; done & sleep 0.1; kill $!; kill -CONT ${pid}`;
  t.match(await gremlins([...fault('pauseDaemons', [{ pid }], 600), '--', 'sh', '-c', script]), {
    exitCode: 1,
    stderr: /stopped holding before its end: somebody resumed pid/,
  });
});

await t.test('a fault fails when its target dies', async (t) => {
  for (const make of [
    (targets) => fault('pauseDaemons', targets, 600),
    (targets) => fault('dropPacketsToDaemons', targets, 600),
    (targets) => fault('throttleCpu', { targets, percent: 50, duration: 600 }),
    (targets) => fault('losePackets', { targets, percent: 50, duration: 600 }),
  ]) {
    const { pid } = await startServer(t);
    const result = await gremlins([...make([{ pid }]), '--', 'sh', '-c', `kill -9 ${pid}; sleep 600`]);
    t.match(result, { exitCode: 1, stdout: /^failed: .* has exited, so the fault no longer holds/m });
  }
});

await t.test("but not when that is another fault's doing", async (t) => {
  const server = await startServer(t);
  const done = join(scratch(), 'done');
  const command = ['sh', '-c', `until test -e ${done}; do sleep 0.01; done`];
  const running = gremlins([...fault('pauseDaemons', [server.target], 600), '--', ...command]);
  await until('it is paused', () => isStopped(server.pid));
  t.equal((await gremlins(fault('restartDaemons', [server.target]))).exitCode, 0);
  writeFileSync(done, '');
  t.match(await running, { exitCode: 0, stderr: /Another fault killed it/ });
});

await t.test('a kill ends when something else starts its target', async (t) => {
  const server = await startServer(t);
  const running = gremlins([...fault('killDaemons', [server.target], 'SIGKILL', 600), '--', 'sleep', '600']);
  await running.logged(/with SIGKILL/);
  start(t, server.command);
  t.match(await running, {
    exitCode: 1,
    stderr: /something else has started .* again after .*, where it was to be down for 10m/,
  });
  t.equal(server.pids().length, 1);
});
