// Daemons that systemd owns, however their units are written.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import t from 'tap';
import { fault } from '../helpers/gremlins.ts';
import { enterLab } from '../helpers/lab.ts';
import { reaches } from '../helpers/network.ts';
import { listensOn, pidsMatching, procFile } from '../helpers/processes.ts';
import { bootSystemd } from '../helpers/systemd.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const { root, inside } = await bootSystemd(t);
symlinkSync('/run/checkout/bin/gremlins.js', `${root}/usr/local/bin/gremlins`);
const systemctl = (...values) => inside(['systemctl', ...values]);
const write = (name, text) => writeFileSync(`${root}/etc/systemd/system/${name}`, text);
const serve = (port) => `/run/node/bin/node /run/checkout/test/fixtures/server.js --port=${port}`;
const servers = (port) => pidsMatching(new RegExp(`^\\S*node \\S*server.js --port=${port}$`));
const listening = (port) =>
  until(`port ${port} is served`, () => servers(port).find((pid) => listensOn(pid, port)));
write('alarm.service', '[Service]\nExecStart=/bin/touch /run/alarm\n');

/** Kills it for a while, and looks at it during that time and afterwards. */
async function killAndLook(t, name, port, target = { port }, signal = 'SIGKILL', manager = systemctl) {
  const before = await listening(port);
  const settings = () =>
    manager('show', '--property=Restart,RemainAfterExit,RefuseManualStart,DropInPaths', name);
  const was = await settings();
  const down = `sleep 1; ! ss -Hltn 'sport = ${port}' | grep .`;
  t.match(
    await inside(['gremlins', ...fault('killDaemons', [target], signal, 600), '--', 'sh', '-c', down]),
    /^passed/m,
  );
  t.same(
    servers(port).map((pid) => pid !== before && procFile(pid, 'cgroup').includes(`/${name}.service`)),
    [true],
  );
  t.equal(await settings(), was);
  t.equal(
    await inside(['sh', '-c', 'ls /run | grep -e alarm -e gate || true']),
    '',
    'OnFailure has not fired',
  );
  await manager('stop', name);
  t.same(servers(port), [], "systemd's own stop still works");
}

const UNITS = {
  'a script, with Restart=always': (run) => `ExecStart=/bin/sh -c '${run}; echo ended'\nRestart=always`,
  'a script, with Restart=no': (run) => `ExecStart=/bin/sh -c '${run}; echo ended'`,
  'a script that loops': (run) => `ExecStart=/bin/sh -c 'while :; do ${run}; sleep 5; done'`,
  'RemainAfterExit=yes': (run) => `ExecStart=${run}\nRemainAfterExit=yes`,
  'a one-shot that leaves its daemon behind': (run) =>
    `Type=oneshot\nRemainAfterExit=yes\nExecStart=/usr/bin/setsid --fork ${run}`,
  'Type=notify that never reports': (run) => `Type=notify\nExecStart=${run}\nTimeoutStartSec=infinity`,
};
for (const [index, [title, lines]] of Object.entries(UNITS).entries()) {
  await t.test(title, async (t) => {
    const [name, port] = [`db${index}`, 7100 + index];
    write(`${name}.service`, `[Unit]\nOnFailure=alarm.service\n[Service]\n${lines(serve(port))}\n`);
    await systemctl('start', '--no-block', name);
    await killAndLook(t, name, port, { port, start: ['false'] }, index % 2 ? 'SIGTERM' : 'SIGKILL');
  });
}

await t.test('a transient unit', async (t) => {
  await inside(['systemd-run', '--unit=passing', '--collect', ...serve(7110).split(' ')]);
  await killAndLook(t, 'passing', 7110);
});

await t.test('RefuseManualStart=yes, found by an alias with another field', async (t) => {
  write('pulled.service', `[Unit]\nRefuseManualStart=yes\n[Service]\nExecStart=${serve(7111)}\n`);
  write('pulling.target', '[Unit]\nWants=pulled.service\n');
  symlinkSync('pulled.service', `${root}/etc/systemd/system/nickname.service`);
  await systemctl('daemon-reload');
  await systemctl('start', 'pulling.target');
  await killAndLook(t, 'pulled', 7111, { unit: 'nickname', name: 'node' });
});

await t.test("a user's own unit", async (t) => {
  mkdirSync(`${root}/etc/systemd/system/user@.service.d`);
  write('user@.service.d/plain.conf', '[Service]\nPAMName=\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\n');
  write('../user/own.service', `[Service]\nExecStart=${serve(7112)}\nRestart=always\n`);
  await inside(['sh', '-ec', 'useradd -u 4242 owner; install -d -o owner -m 700 /run/user/4242']);
  await systemctl('daemon-reload');
  await systemctl('start', '--job-mode=ignore-dependencies', 'user@4242');
  const own = (...values) =>
    inside([
      'setpriv',
      '--reuid=4242',
      'env',
      'XDG_RUNTIME_DIR=/run/user/4242',
      'systemctl',
      '--user',
      ...values,
    ]);
  await own('start', 'own');
  await killAndLook(t, 'own', 7112, undefined, undefined, own);
});

await t.test('a connection during the hold waits, and does not fail the socket', async (t) => {
  write('woken.socket', '[Socket]\nListenStream=127.0.0.1:7113\n');
  writeFileSync(
    `${root}/etc/woken.js`,
    "require('net').createServer((s) => s.pipe(s).on('error', () => {})).listen({ fd: 3 })",
  );
  write('woken.service', '[Service]\nExecStart=/run/node/bin/node /etc/woken.js\n');
  await systemctl('start', 'woken.socket');
  t.ok(await reaches(0, '127.0.0.1', 7113));
  const knock = ['--', 'bash', '-c', 'exec 3<>/dev/tcp/127.0.0.1/7113; echo >&3; ! read -t 1 <&3'];
  t.match(
    await inside(['gremlins', ...fault('killDaemons', [{ unit: 'woken' }], 9, 600), ...knock]),
    /^passed/m,
  );
  t.equal(await systemctl('is-active', 'woken.socket'), 'active');
  t.ok(await reaches(0, '127.0.0.1', 7113));
});

await t.test("a hold may outlast the unit's time to start", async (t) => {
  write('hasty.service', `[Service]\nExecStart=${serve(7114)}\nTimeoutStartSec=500ms\n`);
  await systemctl('start', 'hasty');
  await killAndLook(t, 'hasty', 7114);
});
