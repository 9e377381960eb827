// Overlaps every reversible host fault but the clock's on three etcd members, kills gremlins at random, and
// checks that the machine ends as it began. SOAK_SECONDS and SOAK_SEED change the run.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { randomStream } from '../../src/core/random.ts';
import { gremlins, journalFiles, writeModule } from '../helpers/gremlins.ts';
import { addressOf, enterLab, scratch } from '../helpers/lab.ts';
import { pidsMatching, procFile, run, start, stateOf } from '../helpers/processes.ts';
import { enterOwnCgroups, limitsOf, smallDisk, tryToWrite } from '../helpers/resources.ts';
import { networkState } from '../helpers/traffic.ts';
import { until } from '../helpers/wait.ts';

enterLab(3);
const SECONDS = Number(process.env.SOAK_SECONDS ?? 1800);
const SEED = Number(process.env.SOAK_SEED ?? 1);
const HOSTS = [1, 2, 3];
t.setTimeout((SECONDS + 600) * 1000);

/** The source of each fault, by name. */
function faultsFor({ host, disk, spare, marks }) {
  const targets = [{ name: 'etcd', args: `--name=m${host}` }];
  const peers = HOSTS.filter((other) => other !== host).map((other) => addressOf(other));
  const mark = join(marks, 'changed');
  const calls = {
    losePackets: [{ percent: 20, peers, duration: 6 }],
    delayPackets: [{ delay: '40ms', jitter: '10ms', ports: [2379, 2380], direction: 'out', duration: 6 }],
    limitBandwidth: [{ rate: '1mbit', targets, duration: 6 }],
    resetConnections: [{ targets, duration: 2 }],
    failDns: [{ duration: 5 }],
    isolateDaemons: [{ targets, duration: 5 }],
    cutPeers: [{ peers: [peers[0]], duration: 4 }],
    dropPacketsToDaemons: [targets, 3],
    failNetwork: [addressOf(0), 3],
    burnCpu: [{ percent: 5, cores: 1, duration: 4 }],
    eatMemory: [{ size: '30MB', duration: 4 }],
    throttleCpu: [{ targets, percent: 5, duration: 7 }],
    slowDisk: [{ targets, rate: '200kB/s', duration: 7 }],
    freezeDisk: [{ path: disk, duration: 3 }],
    pauseDaemons: [targets, 2],
    killDaemons: [targets, 'SIGKILL', 2],
    restartDaemons: [targets],
    command: [{ run: ['touch', mark], undo: ['rm', '-f', mark], duration: 3 }],
  };
  const source = (name, values) => `faults.${name}(${JSON.stringify(values).slice(1, -1)})`;
  // etcd exits on ENOSPC, so its own disk is filled to a level, and another to the brim.
  const fills = [{ path: disk, percent: 90 }, { path: spare }].map((fill) =>
    source('fillDisk', [{ ...fill, duration: 5 }]),
  );
  return {
    ...Object.fromEntries(Object.entries(calls).map(([name, values]) => [name, source(name, values)])),
    fillDisk: `metafaults.all(${fills})`,
  };
}

async function etcd(host, path, body) {
  const options = { method: 'POST', body: JSON.stringify(body), signal: AbortSignal.timeout(2000) };
  const answer = await fetch(`http://${addressOf(host)}:2379/v3/kv/${path}`, options).catch(() => undefined);
  return answer?.ok
    ? answer.json().catch(() => undefined)
    : void (await answer?.body?.cancel().catch(() => {}));
}

const cgroups = enterOwnCgroups();
const members = [];
for (const host of HOSTS) {
  const member = {
    host,
    disk: await smallDisk(t, 400),
    spare: await smallDisk(t),
    marks: scratch(),
    state: join(scratch(), 'state'),
  };
  const url = (port, of = host) => `http://${addressOf(of)}:${port}`;
  const flags = {
    name: `m${host}`,
    'data-dir': join(member.disk, 'data'),
    'listen-client-urls': url(2379),
    'advertise-client-urls': url(2379),
    'listen-peer-urls': url(2380),
    'initial-advertise-peer-urls': url(2380),
    'initial-cluster': HOSTS.map((other) => `m${other}=${url(2380, other)}`),
  };
  start(t, ['etcd', ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)], { host });
  // Somebody else's, which must survive.
  await run(['tc', ...'qdisc add dev eth0 root tbf rate 1gbit burst 1m limit 1m'.split(' ')], { host });
  await run(['iptables', ...'-A INPUT -j ACCEPT'.split(' ')], { host });
  members.push(member);
}
const isServing = (host) =>
  until(`member ${host} serves`, () => etcd(host, 'range', { key: btoa('k') }), 120);
await Promise.all(HOSTS.map(isServing));

async function machine() {
  const folders = members.flatMap(({ disk, spare, marks }) => [disk, spare, marks]);
  return {
    network: await Promise.all([0, ...HOSTS].map(networkState)),
    cgroups: (await run(['find', ...cgroups, '-type', 'd'])).split('\n').sort(),
    files: await run(['find', ...folders, '-maxdepth', '1']),
    writable: await Promise.all(folders.map((folder) => tryToWrite(folder))),
    processes: pidsMatching(/./)
      .filter((pid) => !procFile(pid, 'cmdline').includes('esbuild'))
      .map((pid) =>
        [procFile(pid, 'cmdline'), procFile(pid, 'cgroup'), limitsOf(pid), stateOf(pid) === 'T'].join(),
      )
      .sort(),
    zombies: (await run(['ps', '-eo', 'stat='])).match(/^Z/gm),
  };
}
const before = await machine();

const end = performance.now() + SECONDS * 1000;
const tally = { applied: {}, errors: {}, signals: {}, statuses: {}, mostAtOnce: 0, failedUndos: [] };
const count = (table, key) => Object.assign(table, { [key]: (table[key] ?? 0) + 1 });

async function torment(member) {
  const random = randomStream(SEED, `host ${member.host}`);
  const choices = Object.values(faultsFor(member)).map((source) => `[1, ${source}]`);
  const module = writeModule(`const any = metafaults.pickFault([${choices}]);
    export const profile = [1, 3, 5].map((period) => triggers.Periodic(period, any));`);
  while (performance.now() < end) {
    const values = ['-p', module, '--seed', String(random.integer(0, 2 ** 31)), '--log-format', 'json'];
    const running = gremlins(values, { host: member.host, env: { GREMLINS_STATE_DIR: member.state } });
    await setTimeout(Math.min(random.integer(5000, 40_000), end - performance.now()));
    tally.mostAtOnce = Math.max(tally.mostAtOnce, journalFiles(member.state).length);
    const signal = random.pick(['SIGKILL', 'SIGKILL', 'SIGKILL', 'SIGTERM', 'SIGSTOP']);
    count(tally.signals, signal);
    running.kill(signal);
    if (signal === 'SIGSTOP') await setTimeout(8000).then(() => running.kill('SIGKILL'));
    if (signal === 'SIGTERM') count(tally.statuses, (await running).exitCode ?? 0);
    for (const line of (await running).stderr.split('\n').filter((each) => /^\{.*\}$/.test(each))) {
      const { type, path, outcome, error, inner } = JSON.parse(line);
      const name = path?.replace(/.*\/|#\d+$/g, '');
      if (type === 'applied') count(tally.applied, name);
      if (type === 'undo-failed') tally.failedUndos.push(error);
      if (outcome === 'failed' && !inner)
        count(tally.errors, `${name}: ${error?.replace(/\w*\d\w*/g, 'N').slice(0, 200)}`);
    }
  }
}

const acknowledged = [];
async function write() {
  for (let index = 0; performance.now() < end; index++) {
    const key = btoa(`k${index}`);
    if (await etcd(HOSTS[index % 3], 'put', { key, value: key })) acknowledged.push(key);
    await setTimeout(300);
  }
}

await t.test('the machine ends as it began', { timeout: (SECONDS + 500) * 1000 }, async (t) => {
  await Promise.all([...members.map(torment), write()]);
  t.comment(JSON.stringify({ seed: SEED, seconds: SECONDS, writes: acknowledged.length, ...tally }, null, 1));

  // Nobody runs `heal`: the watchdogs alone must clear up.
  const isQuiet = () =>
    members.every(({ state }) => journalFiles(state).length === 0) &&
    pidsMatching(/gremlins-watchdog|heal --orphans/).length === 0;
  await t.resolves(until('the journals are empty', isQuiet, 120));
  for (const { state } of members) {
    const complaints = readFileSync(join(state, 'watchdog.log'), 'utf8').match(/^.*not healed.*$/gm);
    t.same(complaints, null, 'the watchdog healed all that it took');
  }
  t.same(tally.failedUndos, [], 'no undo failed');
  t.same(tally.errors, {}, 'no fault failed, so no run would have');
  t.same(
    Object.keys(tally.statuses).filter((status) => status !== '0'),
    [],
    'each run that was asked to stop passed',
  );
  t.same(
    Object.keys(tally.applied).sort(),
    Object.keys(faultsFor(members[0])).sort(),
    'every fault took hold',
  );
  t.ok(tally.mostAtOnce >= 3, 'faults overlapped');
  const after = await machine();
  for (const part of Object.keys(before)) t.strictSame(after[part], before[part], `${part}: as at the start`);

  await Promise.all(HOSTS.map(isServing));
  const { kvs } = await until('etcd lists its keys', () =>
    etcd(1, 'range', { key: btoa('k'), range_end: btoa('l') }),
  );
  const kept = new Set(kvs.map(({ key }) => key));
  t.same(
    acknowledged.filter((key) => !kept.has(key)),
    [],
    'etcd kept every write that it acknowledged',
  );
});
