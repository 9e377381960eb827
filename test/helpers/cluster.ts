import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { gremlins, journalFiles } from './gremlins.ts';
import { addressOf, scratch } from './lab.ts';
import { run, start, succeeds } from './processes.ts';
import { until } from './wait.ts';

export const TOKEN = 'token-of-the-test-cluster';
export const PORT = 12_321;

/** Writes a module in a folder of its own, with the whole library imported. Returns its path. */
export function clusterModule(source, name = 'mine.js') {
  const path = join(scratch(), name);
  const names = 'cluster, faults, loadCluster, metafaults, partitions, triggers';
  writeFileSync(path, `import { ${names} } from 'gremlins-chaos';\n${source}\n`);
  return path;
}

/** Starts a daemon with a state folder of its own, and waits for a line of its log. It is stopped after the test. */
export async function startDaemon(t, values, { host = 0, ready = /listening on (\S+),/, env = {} } = {}) {
  const state = env.GREMLINS_STATE_DIR ?? join(scratch(), 'state');
  const variables = { GREMLINS_STATE_DIR: state, GREMLINS_TOKEN: TOKEN, ...env };
  const daemon = gremlins(values, { host, env: variables });
  t.teardown(async () => {
    daemon.kill('SIGCONT');
    daemon.kill('SIGTERM');
    await daemon;
  });
  const [, url] = await daemon.logged(ready);
  return { daemon, url, state, env: variables, effects: () => journalFiles(state).length };
}

/** Runs a module's profile on each of hosts 1 to `count`. `urls` is what `cluster()` takes. */
export async function startNodes(t, count, module, scheme = 'http') {
  const hosts = Array.from({ length: count }, (_, index) => index + 1);
  const nodes = await Promise.all(
    hosts.map((host) => startDaemon(t, ['-p', module], { host, env: { NODE_NUMBER: `${host}` } })),
  );
  const urls = Object.fromEntries(
    hosts.map((host) => [`n${host}`, `${scheme}://${addressOf(host)}:${PORT}`]),
  );
  return { nodes, urls };
}

/** Asks a web trigger. Resolves to the status, and the body as text and, where it is that, as JSON. */
export async function ask(url, { method = 'GET', json, token = TOKEN, headers = {}, ...options } = {}) {
  const response = await fetch(url, {
    method: json ? 'POST' : method,
    body: json && JSON.stringify(json),
    headers: {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(json && { 'content-type': 'application/json' }),
      ...headers,
    },
    ...options,
  });
  const text = await response.text();
  const isJson = response.headers.get('content-type')?.startsWith('application/json');
  return { status: response.status, text, body: isJson ? JSON.parse(text) : undefined };
}

/** A certificate for these addresses, which is its own authority. */
export async function makeCertificate(addresses) {
  const folder = scratch();
  const files = { cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem') };
  await run([
    ...'openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test'.split(
      ' ',
    ),
    ...['-addext', `subjectAltName=${addresses.map((address) => `IP:${address}`).join(',')}`],
    ...['-out', files.cert, '-keyout', files.key],
  ]);
  return files;
}

/** Starts an etcd member on each of the hosts, and waits until they serve. Returns their client URLs and pids. */
export async function startEtcd(t, hosts, flags = [], scheme = 'http') {
  const peer = (host) => `http://${addressOf(host)}:2380`;
  const urls = hosts.map((host) => `${scheme}://${addressOf(host)}:2379`);
  const pids = hosts.map((host, index) => {
    const command = [
      ...['etcd', `--name=n${host}`, `--data-dir=${scratch(0o700)}`],
      ...[`--listen-peer-urls=${peer(host)}`, `--initial-advertise-peer-urls=${peer(host)}`],
      ...[`--listen-client-urls=${urls[index]}`, `--advertise-client-urls=${urls[index]}`],
      `--initial-cluster=${hosts.map((each) => `n${each}=${peer(each)}`)}`,
      ...flags,
    ];
    return start(t, command, { host });
  });
  for (const url of urls) {
    const health = ['curl', '--insecure', '--fail', '--silent', '--max-time', '5', `${url}/health`];
    await until('etcd serves', async () => (await succeeds(health)) || setTimeout(100));
  }
  return { urls, pids };
}
