import { statSync } from 'node:fs';
import t from 'tap';
import { fault, freshState, gremlins, hold, journalFiles, status } from '../helpers/gremlins.ts';
import { addressOf, enterLab } from '../helpers/lab.ts';
import { firewallRules, reaches } from '../helpers/network.ts';
import {
  isRunning,
  isStopped,
  pidsMatching,
  procFile,
  run,
  startServer,
  stateOf,
} from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab(1);
t.beforeEach(() => void freshState());
const watchdogsOf = (pid) =>
  pidsMatching(/^gremlins-watchdog/).filter((each) => procFile(each, 'status').includes(`PPid:\t${pid}\n`));
const json = JSON.stringify;

await t.test('with gremlins stopped, each fault still ends, and not before its time', async (t) => {
  const [short, long] = [await startServer(t), await startServer(t)];
  const pause = (server, time) => `faults.pauseDaemons([${json(server.target)}], ${time})`;
  const began = performance.now();
  const running = gremlins(['-f', `metafaults.all(${pause(short, 2)}, ${pause(long, 600)})`]);
  await running.logged(/pause .*pause /s);
  running.kill('SIGSTOP');
  await until('the short pause ends', () => isRunning(short.pid));
  t.ok(performance.now() - began >= 2000);
  await until('its entry is gone', () => journalFiles().length === 1);
  t.ok(isStopped(long.pid));

  running.kill('SIGCONT');
  running.kill('SIGTERM');
  t.equal((await running).exitCode, 143);
  t.ok(isRunning(long.pid));
});

await t.test('a daemon that the watchdog restarted is not doubled when gremlins wakes', async (t) => {
  const { target, pids, listens } = await startServer(t);
  const { running } = await hold(t, fault('killDaemons', [target], 9, 1));
  running.kill('SIGSTOP');
  await until('it is launched', () => pids().length > 0);
  running.kill('SIGCONT');
  t.equal((await running).exitCode, 0);
  t.equal(pids().length, 1);
  t.ok(listens());
});

await t.test('a watchdog that dies is replaced', async (t) => {
  const { pid, target } = await startServer(t);
  const answer = "() => void process.on('SIGUSR2', () => console.error('awake'))";
  const { running } = await hold(t, ['-f', answer, ...fault('pauseDaemons', [target], 600)]);
  const [first] = watchdogsOf(running.pid);
  process.kill(first, 'SIGKILL');
  await until('there is another', () => watchdogsOf(running.pid).some((each) => each !== first));
  // It answers only after the turn in which it starts the new watchdog and tells it what is due.
  running.kill('SIGUSR2');
  await running.logged(/^awake$/m);
  running.kill('SIGKILL');
  t.ok(await until('the pause ends', () => isRunning(pid)));
});

for (const backEnd of ['-nft', '-legacy']) {
  await t.test(
    `with the watchdog killed too, a cut under iptables${backEnd} lapses by itself, and heal restores the rest`,
    async (t) => {
      const [cut, paused] = [await startServer(t), await startServer(t)];
      const both = `metafaults.all(faults.dropPacketsToDaemons([${json(cut.target)}], 3), faults.pauseDaemons([${json(paused.target)}], 600))`;
      const running = gremlins(['-f', both], { env: { GREMLINS_IPTABLES: `iptables${backEnd}` } });
      await running.logged(/drop packets/);
      running.kill('SIGSTOP');
      await until('gremlins is stopped', () => isStopped(running.pid));
      const [watchdog] = watchdogsOf(running.pid);
      process.kill(watchdog, 'SIGKILL');
      await until('the watchdog is dead', () => stateOf(watchdog) === undefined);
      running.kill('SIGKILL');
      await running;

      for (const family of [4, 6]) t.ok(await reaches(1, addressOf(0, family), cut.port));
      t.notSame(await firewallRules(0, backEnd), [], 'though its rules are still there');
      t.match(await status(), [{ orphaned: true }, { orphaned: true }]);
      t.equal(statSync(journalFiles()[0]).mode & 0o777, 0o600);
      t.match(await gremlins(['heal']), { exitCode: 0, stdout: /healed: .*healed: /s });
      t.same(await firewallRules(0, backEnd), []);
      t.ok(isRunning(paused.pid));
    },
  );
}

await t.test('after 100 short faults no helper and no zombie remains', async (t) => {
  const { target } = await startServer(t);
  const faults = [
    fault('pauseDaemons', [target], 0),
    fault('dropPacketsToDaemons', [target], 0),
    fault('command', { run: ['true'], undo: ['true'] }),
  ];
  const processes = async () =>
    (await run(['ps', '-e', '-o', 'pid=,comm='])).split('\n').filter((row) => !/ (ps|esbuild)$/.test(row));
  // By pid, as what earlier tests left may still be on its way out.
  const before = (await processes()).map(Number.parseFloat);
  const running = gremlins([
    ...Array.from({ length: 100 }, (_, index) => faults[index % 3]).flat(),
    '-f',
    '(ctx) => { ctx.log.info("idle"); return ctx.sleep(600) }',
  ]);
  await running.logged(/idle/);
  t.same((await run(['ps', '--ppid', String(running.pid), '-o', 'args='])).match(/^\S+/gm), [
    'gremlins-log',
    'gremlins-watchdog',
  ]);
  running.kill('SIGTERM');
  await running;
  const isOld = (row) => before.includes(Number.parseFloat(row));
  t.ok(await until('nothing new remains', async () => (await processes()).every(isOld)));
});
