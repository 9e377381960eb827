// The idle TCP proxy beside HAProxy with one thread, and translators under rules that never match.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { proxyCommand } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { startPostgres } from '../helpers/postgres.ts';
import { run, start } from '../helpers/processes.ts';
import { listening } from '../helpers/proxy.ts';
import { interleaved, overallRate, report, teardowns } from './measure.ts';

enterLab();

const t = teardowns();
const folder = scratch();
const [REDIS, IPERF, WEB, POSTGRES] = [6379, 5201, 8080, 5432];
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
${[REDIS, IPERF].map((port) => `listen to-${port}\n  bind 127.0.0.1:${port + 1}\n  server it 127.0.0.1:${port}\n`).join('')}
listen web
  mode http
  bind 127.0.0.1:${WEB + 1}
  http-request deny if { path /never }
  server it 127.0.0.1:${WEB}
`;
// A second HAProxy is the web server, as it is fast enough for the proxy to be what limits the rate.
const web = `global
  nbthread 1
  maxconn 400
frontend web
  mode http
  timeout client 1m
  bind 127.0.0.1:${WEB}
  http-request return status 200 content-type application/json string '{"stock":1,"item":"nut"}'
`;
const rulesFile = (name, faults) => ['--rules', file(`${name}.json`, JSON.stringify({ faults }))];
// In one session, as the kernel otherwise shares the processors by session, whatever each process needs.
const launch = (command) => start(t, command, { detached: false });
const proxy = (...values) => launch(proxyCommand(...values));

launch(['redis-server', '--port', `${REDIS}`, '--save', '']);
launch(['iperf3', '--server', '--bind', '127.0.0.1', '--port', `${IPERF}`]);
launch(['haproxy', '-db', '-f', file('haproxy.cfg', haproxy)]);
proxy('tcp', REDIS + 2, REDIS);
proxy('resp', REDIS + 3, REDIS, ...rulesFile('resp', rules));
proxy('tcp', IPERF + 2, IPERF);
launch(['haproxy', '-db', '-f', file('web.cfg', web)]);
proxy(
  'http',
  WEB + 2,
  WEB,
  ...rulesFile('http', [{ when: { field: 'path', equals: '/never' }, do: { respond: { status: 403 } } }]),
);
const { bin } = await startPostgres(t, { port: POSTGRES });
proxy('tcp', POSTGRES + 1, POSTGRES);
proxy(
  'postgres',
  POSTGRES + 2,
  POSTGRES,
  ...rulesFile('postgres', [{ when: { field: 'request.query', contains: 'never' }, do: 'reset' }]),
);
await Promise.all([0, 1, 2].flatMap((offset) => [listening(WEB + offset), listening(POSTGRES + offset)]));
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
const requests = (port) => async () => {
  const output = await run(['h2load', '--h1', '-c', '50', '-n', '100000', `http://127.0.0.1:${port}/stock`]);
  assert.match(output, /100000 2xx/);
  return Number(output.match(/([\d.]+) req\/s/)[1]);
};
const pgbench = (port, ...values) =>
  run([`${bin}/pgbench`, '-h', '127.0.0.1', '-p', `${port}`, '-U', 'postgres', ...values, 'postgres']);
const transactions = (port, values) => async () =>
  Number((await pgbench(port, '-n', '-c', '10', '-T', '2', ...values)).match(/tps = ([\d.]+)/)[1]);
const compare = (what, ours, theirs, baseline, digits, least) =>
  report(
    what,
    `${ours.toFixed(digits)}, ${baseline} ${theirs.toFixed(digits)}: ${(ours / theirs).toFixed(2)} times`,
    `at least ${least}`,
    ours / theirs >= least,
  );

const alternate = (rounds, measurements) => interleaved(rounds, measurements, overallRate);

const parts = {
  async redis() {
    const redis = await alternate(11, {
      haproxy: gets(REDIS + 1),
      tcp: gets(REDIS + 2),
      resp: gets(REDIS + 3),
    });
    compare('tcp, redis-benchmark GETs a second', redis.tcp, redis.haproxy, 'HAProxy', 0, 1);
    compare('resp with ten rules, GETs a second', redis.resp, redis.tcp, 'tcp', 0, 0.7);
  },
  async iperf() {
    const iperf = await alternate(5, { haproxy: gigabits(IPERF + 1), tcp: gigabits(IPERF + 2) });
    compare('tcp, iperf3 Gbit/s', iperf.tcp, iperf.haproxy, 'HAProxy', 1, 1);
  },
  async http() {
    const { http, haproxy } = await alternate(31, { haproxy: requests(WEB + 1), http: requests(WEB + 2) });
    compare('http with a rule, h2load --h1 requests a second', http, haproxy, 'HAProxy', 0, 1);
  },
  async postgres() {
    await pgbench(POSTGRES, '--initialize', '--quiet', '--scale=10');
    for (const [name, ...values] of [['TPC-B, simple'], ['SELECT only, prepared', '-S', '-M', 'prepared']]) {
      const { postgres, tcp } = await alternate(15, {
        tcp: transactions(POSTGRES + 1, values),
        postgres: transactions(POSTGRES + 2, values),
      });
      compare(`postgres with a rule, pgbench transactions a second (${name})`, postgres, tcp, 'tcp', 0, 0.9);
    }
  },
};
// Run by itself, this file takes the names of some parts.
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)) await parts[name]();
await t.end();
