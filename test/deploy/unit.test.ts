import { copyFileSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { enterLab, ROOT } from '../helpers/lab.ts';
import { isRunning, isStopped, listensOn, pidsMatching, procFile, run } from '../helpers/processes.ts';
import { bootSystemd } from '../helpers/systemd.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const UNIT = join(ROOT, 'deploy/gremlins@.service');
const { root, inside } = await bootSystemd(t);
const systemctl = (...values) => inside(['systemctl', ...values]);
const property = (unit, name) => systemctl('show', '--value', `--property=${name}`, unit);
const serve = (port) => ['/run/node/bin/node', '/run/checkout/test/fixtures/server.js', `--port=${port}`];
const servers = (port) => pidsMatching(new RegExp(`^\\S*node \\S*server.js --port=${port}$`));
const listening = (port) =>
  until(`port ${port} is served`, () => servers(port).find((pid) => listensOn(pid, port)));

symlinkSync('/run/checkout/bin/gremlins.js', `${root}/usr/local/bin/gremlins`);
copyFileSync(UNIT, `${root}/etc/systemd/system/gremlins@.service`);
mkdirSync(`${root}/etc/gremlins`);
// A unit that came back after its kill would inject again, and race with the look at what had healed.
mkdirSync(`${root}/etc/systemd/system/gremlins@.service.d`);
writeFileSync(`${root}/etc/systemd/system/gremlins@.service.d/slow.conf`, '[Service]\nRestartSec=1h\n');

async function startProfile(name, fault) {
  const source = `import { faults, triggers } from 'gremlins-chaos';\nexport const profile = [triggers.Periodic(0.05, ${fault})];`;
  writeFileSync(`${root}/etc/gremlins/${name}.ts`, source);
  writeFileSync(
    `${root}/etc/gremlins/${name}.env`,
    `GREMLINS_PROFILE=/etc/gremlins/${name}.ts\nGREMLINS_OPTIONS=--seed 7\n`,
  );
  await systemctl('start', `gremlins@${name}`);
}

async function startService(name, port, extra = '') {
  const unit = `[Service]\nExecStart=${serve(port).join(' ')}\nUser=nobody\nRestart=always\nRestartSec=0\n${extra}`;
  writeFileSync(`${root}/etc/systemd/system/${name}.service`, unit);
  await systemctl('start', name);
  return listening(port);
}

const holding = () =>
  until('a fault holds', async () =>
    /"holding"/.test(
      await inside(['env', 'GREMLINS_STATE_DIR=/var/lib/gremlins', 'gremlins', 'status', '--json']),
    ),
  );

await t.test('the unit passes systemd-analyze verify', async (t) => {
  t.equal(await run(['systemd-analyze', 'verify', '--recursive-errors=no', UNIT], { all: true }), '');
});

await t.test('enabling it with a built-in profile is all a node needs, and it logs cleanly', async (t) => {
  await systemctl('enable', '--now', 'gremlins@hbase');
  const journal = (...more) => inside(['journalctl', '--identifier=gremlins', '--output=cat', ...more]);
  const warnings = await until('it warns', () => journal('--priority=warning'));
  t.match(warnings, /^warning: rs_kill_long.* no process matches HRegionServer$/m);
  t.match(await journal(), /^seed \d+$/m, 'with no time or priority in the text');
  await systemctl('stop', 'gremlins@hbase');
  t.equal(await property('gremlins@hbase', 'Result'), 'success');
});

await t.test('a pause ends when the unit is stopped, and when all of it is killed', async (t) => {
  const pid = await startService('paused', 7001);
  await startProfile('pause', "faults.pauseDaemons([{ unit: 'paused' }], 600)");
  await holding();
  t.ok(isStopped(pid));
  await systemctl('stop', 'gremlins@pause');
  t.ok(isRunning(pid));

  await systemctl('start', 'gremlins@pause');
  await until('it is paused', () => isStopped(pid));
  await systemctl('kill', '--signal=KILL', 'gremlins@pause');
  t.ok(await until('it runs', () => isRunning(pid)));
  await systemctl('stop', 'gremlins@pause');
});

await t.test("a unit's main process is held down, then started through systemd", async (t) => {
  const before = await startService('held', 7002);
  const kill = (time) => `faults.killDaemons([{ port: 7002 }], 'SIGKILL'${time})`;
  t.match(await inside(['gremlins', '-f', kill(', 1'), '--dry-run']), /belongs to held.service/);
  await startProfile('hold', kill(', 600'));
  await holding();
  await until('systemd has seen it die', async () => (await property('held', 'SubState')) === 'condition');
  await systemctl('start', '--no-block', 'held');
  t.same(servers(7002), [], 'neither Restart=always nor a start brings it back');

  await systemctl('stop', 'gremlins@hold');
  t.equal(servers(7002).length, 1);
  t.not(servers(7002)[0], before);
  t.equal(await property('held', 'ActiveState'), 'active');
  t.equal(await property('held', 'Restart'), 'always', 'the unit is as it was');
  t.notOk(existsSync(`${root}/run/systemd/system/held.service.d`));

  const restarts = Number(await property('held', 'NRestarts'));
  t.match(
    await inside(['gremlins', '-f', "faults.killDaemons([{ port: 7002, restart: 'supervisor' }], 9, 0)"]),
    /1 run/,
  );
  t.equal(
    await property('held', 'NRestarts'),
    `${restarts + 1}`,
    'left to its supervisor, systemd restarts it',
  );

  await inside(['gremlins', '-f', kill('')]);
  t.equal(await property('held', 'ActiveState'), 'failed', 'without restartAfter it stays dead');
  t.same(servers(7002), []);
});

await t.test('stopping the unit does not take down a daemon that it restarted', async (t) => {
  // As under sshd, the unit is not there for this daemon.
  await inside([
    'systemd-run',
    '--unit=loose',
    'sh',
    '-c',
    `setsid --fork ${serve(7003).join(' ')}; exec sleep 600`,
  ]);
  const before = await listening(7003);
  await startProfile('relaunch', "faults.killDaemons([{ port: 7003 }], 'SIGKILL', 600)");
  await holding();
  await systemctl('kill', '--signal=KILL', 'gremlins@relaunch');
  const after = await listening(7003);
  await systemctl('stop', 'gremlins@relaunch');
  t.not(after, before);
  t.same(servers(7003), [after]);
  t.match(procFile(after, 'cgroup'), /loose\.service/, 'it is back in its own cgroup');

  const undo = JSON.stringify(['setsid', '--fork', ...serve(7004)]);
  await startProfile('command', `faults.command({ run: ['true'], undo: ${undo}, duration: 600 })`);
  await holding();
  await systemctl('stop', 'gremlins@command');
  t.ok(await listening(7004), "nor one that a user's command started");
});
