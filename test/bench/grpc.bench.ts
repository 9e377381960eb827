// Calls a second under h2load: a Node server with and without the interceptor, and etcd behind two proxies.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { GREMLINS, hold } from '../helpers/gremlins.ts';
import { ORDER, specFile, startEtcd } from '../helpers/grpc.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { fixture, procFile, run, start, succeeds } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';
import { interleaved, report, teardowns } from './measure.ts';

enterLab();
const t = teardowns();
const folder = scratch();
// One message that sets field 1 to "k": an order's text, and the key of etcd's Range.
const body = join(folder, 'request');
writeFileSync(body, Buffer.from([0, 0, 0, 0, 3, 10, 1, 107]));

const h2load = (port, path, calls) => [
  ...[
    'h2load',
    `-n${calls}`,
    '-c4',
    '-m16',
    '-d',
    body,
    '-H',
    'content-type: application/grpc',
    '-H',
    'te: trailers',
  ],
  `http://127.0.0.1:${port}${path}`,
];

/** Warms a server up, and returns what measures it. `cpu` is the main thread's microseconds for each call. */
async function load(pid, port, path, calls) {
  await until(`port ${port} listens`, () => succeeds(['bash', '-c', `: </dev/tcp/127.0.0.1/${port}`]));
  const total = { nanoseconds: 0, calls: 0 };
  const spent = () => Number(procFile(pid, 'schedstat').split(' ')[0]);
  const measure = async () => {
    const before = spent();
    const output = await run(h2load(port, path, calls));
    // A failed gRPC call is a 200 too, but has no body.
    if (!output.includes(`${calls} succeeded`) || Number(output.match(/\((\d+)\) data/)[1]) < calls * 5)
      throw new Error(output);
    total.nanoseconds += spent() - before;
    total.calls += calls;
    return Number(output.match(/([\d.]+) req\/s/)[1]);
  };
  await run(h2load(port, path, 3 * calls));
  return Object.assign(measure, {
    cpu: () => (pid ? `, ${(total.nanoseconds / total.calls / 1000).toFixed(1)} µs of CPU a call` : ''),
  });
}

async function compare(rounds, loads, baseline, targets) {
  const rates = await interleaved(rounds, loads);
  for (const [name, rate] of Object.entries(rates)) {
    const ratio = rate / rates[baseline];
    const figures = `${Math.round(rate)} calls/s${loads[name].cpu()}${name === baseline ? '' : `, ${ratio.toFixed(2)} times ${baseline}`}`;
    report(name, figures, targets[name] && `${targets[name]} times`, ratio >= targets[name]);
  }
}

const shop = (port, ...flags) =>
  load(start(t, [process.execPath, fixture('grpc/server.js'), `${port}`, ...flags]), port, ORDER, 3000);
const shops = {
  'no interceptor': await shop(5001),
  'idle interceptor': await shop(5002, 'listener'),
  '1,000 other endpoints disrupted': await shop(5003, 'listener'),
};
const endpoints = Array.from({ length: 1000 }, (_, index) => ({
  endpoint: `/shop.Other/m${index}`,
  error: 'ABORTED',
}));
await hold(t, ['disrupt', specFile({ grpc: { port: 5003, endpoints } })]);
await compare(31, shops, 'no interceptor', {
  'idle interceptor': 0.95,
  '1,000 other endpoints disrupted': 0.95,
});
await t.end();

function haproxy(port, rule) {
  const file = join(folder, `${port}.cfg`);
  const lines = ['global', 'nbthread 1', 'listen grpc', 'mode http', `bind 127.0.0.1:${port} proto h2`, rule];
  writeFileSync(
    file,
    [...lines, ...['connect', 'client', 'server'].map((side) => `timeout ${side} 1m`), ''].join('\n'),
  );
  return start(t, ['haproxy', '-db', '-f', file]);
}

async function proxies(upstream, calls, rounds) {
  const range = (pid, port) => load(pid, port, '/etcdserverpb.KV/Range', calls);
  const [theirs, ours] = [upstream + 1000, upstream + 2000];
  const command = [...GREMLINS, 'proxy', '--protocol=grpc', `--listen=${ours}`, `--upstream=${upstream}`];
  const loads = {
    'no proxy': await range(undefined, upstream),
    HAProxy: await range(haproxy(theirs, `server upstream 127.0.0.1:${upstream} proto h2`), theirs),
    'idle proxy': await range(start(t, command), ours),
  };
  await compare(rounds, loads, 'HAProxy', { 'idle proxy': 0.6 });
  await t.end();
}

console.log("  In front of etcd's Range, where etcd sets the pace:");
const etcd = await startEtcd(t);
await run(['etcdctl', `--endpoints=127.0.0.1:${etcd.port}`, 'put', 'k', 'v']);
await proxies(etcd.port, 6000, 9);

console.log('  In front of a server with one fixed reply, where the proxy sets the pace:');
haproxy(5100, `http-request return status 200 content-type application/grpc file ${body}`);
await proxies(5100, 40_000, 9);
