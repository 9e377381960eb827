import { setTimeout } from 'node:timers/promises';
import { addressOf, scratch } from '../helpers/lab.ts';
import { run, start, succeeds } from '../helpers/processes.ts';
import { exercise } from './exercise.ts';

const HOSTS = [1, 2, 3];
const url = (host, port = 2379) => `http://${addressOf(host)}:${port}`;
const hostFor = (index) => HOSTS[index % 3];

/** Runs the etcd profile's faults on three members in turn, under a client that counts what was acknowledged. */
export async function exerciseEtcd(t, seconds) {
  const cluster = HOSTS.map((host) => `m${host}=${url(host, 2380)}`).join();
  for (const host of HOSTS) {
    const [client, peer] = [url(host), url(host, 2380)];
    const addresses = [
      '--listen-client-urls',
      client,
      '--advertise-client-urls',
      client,
      '--listen-peer-urls',
      peer,
      '--initial-advertise-peer-urls',
      peer,
    ];
    start(
      t,
      [
        'etcd',
        '--name',
        `m${host}`,
        '--data-dir',
        scratch(0o700),
        '--initial-cluster',
        cluster,
        ...addresses,
      ],
      { host },
    );
  }
  const acknowledged = [];
  let writing = true;
  const writers = HOSTS.map(async (host) => {
    for (let count = 0; writing && count < 20_000; count++) {
      const key = `k/${host}/${count}`;
      const request = {
        method: 'POST',
        body: JSON.stringify({ key: btoa(key) }),
        signal: AbortSignal.timeout(1000),
      };
      const reply = await fetch(`${url(host)}/v3/kv/put`, request)
        .then(
          (response) => response.json(),
          () => ({}),
        )
        .catch(() => ({}));
      if (reply.header) acknowledged.push(key);
      await setTimeout(20);
    }
  });
  const isServing = (index, limit) =>
    succeeds(['etcdctl', '--endpoints', url(hostFor(index)), 'put', 'probe', 'x'], { timeout: limit * 1000 });
  await exercise(t, 'etcd', {
    isServing,
    seconds,
    optionsFor: (index) => ({ host: hostFor(index) }),
  }).finally(() => {
    writing = false;
  });
  await Promise.all(writers);

  t.ok(acknowledged.length > 0, `${acknowledged.length} writes were acknowledged`);
  for (const host of HOSTS) {
    const kept = new Set(
      (
        await run([
          'etcdctl',
          '--endpoints',
          url(host),
          '--command-timeout=60s',
          'get',
          '--prefix',
          '--keys-only',
          'k/',
        ])
      ).split('\n'),
    );
    t.same(
      acknowledged.filter((key) => !kept.has(key)),
      [],
      `member ${host} has lost none`,
    );
  }
}
