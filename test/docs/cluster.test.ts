// Runs the examples of triggers.md and cluster.md, with their addresses and paths moved into the lab.
import { appendFileSync, copyFileSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { makeCertificate, startDaemon, startEtcd, startNodes, TOKEN } from '../helpers/cluster.ts';
import { gremlins } from '../helpers/gremlins.ts';
import { addressOf, enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { firewallRules } from '../helpers/network.ts';
import { run, SHARED_ROOT, start } from '../helpers/processes.ts';

enterLab(4);
const cwd = scratch();
const bin = scratch();
symlinkSync(join(SHARED_ROOT, 'bin/gremlins.js'), join(bin, 'gremlins'));
process.env.GREMLINS_TOKEN = TOKEN;

/** Saves the page's named blocks, and returns its shell blocks. */
function open(page, adapt = (text) => text) {
  const text = adapt(readFileSync(join(ROOT, `docs/guides/${page}.md`), 'utf8'))
    .replaceAll('10.0.0.9', addressOf(4))
    .replaceAll('10.0.0.', '10.77.0.')
    .replaceAll(/\/etc\/gremlins|\/var\/log/g, cwd);
  return [...text.matchAll(/^```(\w+)\n(.*?)^```$/gms)].flatMap(([, language, code]) => {
    if (language === 'sh') return code;
    writeFileSync(join(cwd, code.match(/^(?:\/\/|#) (\S+)\n/)[1]), code);
    return [];
  });
}

const shell = (code) =>
  run(['bash', '-ec', code], {
    cwd,
    env: { TOKEN, PATH: `${bin}:${process.env.PATH}`, HOME: cwd, LC_ALL: 'C.UTF-8' },
  });

function standIn(t, name, host = 0) {
  const program = join(scratch(), name);
  copyFileSync('/usr/bin/sleep', program);
  return start(t, [program, '1000'], { host });
}

await t.test('triggers.md', async (t) => {
  const [form, api] = open('triggers');
  standIn(t, 'redis-server');
  await startDaemon(t, ['-p', join(cwd, 'chaos.ts'), '--seed', '1']);
  t.match(JSON.parse(await shell(form)), { fault: 'chaos.db_pause', state: 'ok' });
  t.match(await shell(api), /"state":"holding".*"healed":\[.*drop packets to and from 10.77.0.2/s);
  t.same(await firewallRules(), []);

  const pid = standIn(t, 'db');
  const { daemon } = await startDaemon(t, ['-p', join(cwd, 'checkpoints.ts')], { ready: /watching/ });
  appendFileSync(join(cwd, 'db.log'), `checkpoint started by pid ${pid}\n`);
  t.ok(await daemon.logged(new RegExp(`pause db \\(pid ${pid}\\)`)));
});

await t.test('cluster.md', async (t) => {
  // The first fault to take hold must last until the last one has.
  const [commands, playbook] = open('cluster', (text) => text.replaceAll(/'\d+s'/g, "'5m'"));
  const { cert, key } = await makeCertificate([1, 2, 3].map((host) => addressOf(host)));
  for (const [from, name] of [
    [cert, 'ca.pem'],
    [cert, 'node.pem'],
    [key, 'node.key'],
  ])
    copyFileSync(from, join(cwd, name));
  writeFileSync(join(cwd, 'token'), TOKEN);
  for (const host of [1, 2, 3]) standIn(t, 'etcd', host);
  await startNodes(t, 3, join(cwd, 'node.ts'));

  const dry = await gremlins(['-p', './conductor.ts', '--dry-run'], { cwd });
  t.match(dry, { exitCode: 0, stdout: /run node.db_pause on n\d/ });
  const faults = ['pause_one', 'cut_one', 'bridge', 'random_halves', 'racks', 'mute_n1', 'one_link'];
  const held = await gremlins(['-m', './conductor.ts', '-m', './shapes.ts', '-f', ...faults, '--', 'true'], {
    cwd,
  });
  t.match(held, { exitCode: 0, stdout: /faults: 7 run, 0 skipped, 0 failed/ });
  t.match(await shell(commands), /n3: nothing is in force.*n3: injection is allowed again/s);

  await startEtcd(t, [4]);
  t.match(await gremlins(['-p', './limited.ts', '--dry-run'], { cwd }), {
    stdout: /2 slots under gremlins\/hdfs in etcd, of which 0/,
  });

  // test/deploy/playbook.long.ts runs it against real hosts.
  symlinkSync(join(ROOT, 'deploy'), join(cwd, 'deploy'));
  t.match(await shell(`${playbook.trim()} --list-hosts`), /hosts \(2\)/);
});
