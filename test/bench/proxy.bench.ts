// The idle TCP proxy beside HAProxy with one thread, and the resp translator with ten rules that never match.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { GREMLINS } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { run, start } from '../helpers/processes.ts';
import { listening } from '../helpers/proxy.ts';
import { interleaved, report, teardowns } from './measure.ts';

enterLab();

const t = teardowns();
const folder = scratch();
const [REDIS, IPERF] = [6379, 5201];
const file = (name, text) => {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
};

const rules = [
  ...['DEL', 'EXPIRE', 'INCR', 'EVAL'].map((type) => ({ when: { type }, do: 'drop' })),
  ...['a', 'b', 'c'].map((key) => ({
    when: { type: 'GET', field: 'key', equals: key },
    do: { delay: '1s' },
  })),
  { when: { from: 'upstream', field: 'value', equals: 'poison' }, do: 'corrupt' },
  { when: { or: [{ type: 'error' }, { field: 'args.1', above: 10 }] }, do: 'duplicate' },
  { when: { not: { samePartition: true } }, do: 'drop' },
];
const haproxy = `global
  nbthread 1
  maxconn 400
defaults
  mode tcp
  timeout connect 5s
  timeout client 1m
  timeout server 1m
${[REDIS, IPERF].map((port) => `listen to-${port}\n  bind 127.0.0.1:${port + 1}\n  server it 127.0.0.1:${port}\n`).join('')}`;
// In one session, as the kernel otherwise shares the processors by session, whatever each process needs.
const launch = (command) => start(t, command, { detached: false });
const proxy = (protocol, port, upstream, ...more) =>
  launch([
    ...GREMLINS,
    'proxy',
    '--protocol',
    protocol,
    '--listen',
    `127.0.0.1:${port}`,
    '--upstream',
    `127.0.0.1:${upstream}`,
    ...more,
  ]);

launch(['redis-server', '--port', `${REDIS}`, '--save', '']);
launch(['iperf3', '--server', '--bind', '127.0.0.1', '--port', `${IPERF}`]);
launch(['haproxy', '-db', '-f', file('haproxy.cfg', haproxy)]);
proxy('tcp', REDIS + 2, REDIS);
proxy('resp', REDIS + 3, REDIS, '--rules', file('rules.json', JSON.stringify({ faults: rules })));
proxy('tcp', IPERF + 2, IPERF);
await Promise.all([0, 1, 2, 3].map((offset) => listening(REDIS + offset)));
await Promise.all([0, 1, 2].map((offset) => listening(IPERF + offset)));
await run(['redis-cli', '-p', `${REDIS}`, 'set', 'key:__rand_int__', 'value']);

const gets = (port) => async () => {
  const csv = await run([
    'redis-benchmark',
    '-p',
    `${port}`,
    '-t',
    'get',
    '-c',
    '50',
    '-n',
    '100000',
    '--csv',
  ]);
  return Number(csv.match(/"GET","([\d.]+)"/)[1]);
};
const gigabits = (port) => async () => {
  await listening(IPERF);
  const json = await run(['iperf3', '--client', '127.0.0.1', '--port', `${port}`, '--time', '2', '--json']);
  return JSON.parse(json).end.sum_received.bits_per_second / 1e9;
};
const compare = (what, ours, theirs, baseline, digits, least) =>
  report(
    what,
    `${ours.toFixed(digits)}, ${baseline} ${theirs.toFixed(digits)}: ${(ours / theirs).toFixed(2)} times`,
    `at least ${least}`,
    ours / theirs >= least,
  );

const redis = await interleaved(7, { haproxy: gets(REDIS + 1), tcp: gets(REDIS + 2), resp: gets(REDIS + 3) });
compare('tcp, redis-benchmark GETs a second', redis.tcp, redis.haproxy, 'HAProxy', 0, 1);
compare('resp with ten rules, GETs a second', redis.resp, redis.tcp, 'tcp', 0, 0.7);
const iperf = await interleaved(5, { haproxy: gigabits(IPERF + 1), tcp: gigabits(IPERF + 2) });
compare('tcp, iperf3 Gbit/s', iperf.tcp, iperf.haproxy, 'HAProxy', 1, 1);
await t.end();
