import { readdirSync } from 'node:fs';
import t from 'tap';
import { gremlins } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { firewallRules } from '../helpers/network.ts';
import { AS_NOBODY, pidsMatching, succeeds } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const stores = () => pidsMatching(/demo-store/);

async function demoUntil(pattern, values, prefix) {
  const env = { TMPDIR: scratch(0o1777) };
  const running = gremlins(['demo', '--for', '10m', '--seed', '3', ...values], { prefix, env });
  await running.logged(pattern);
  const rules = await firewallRules();
  running.kill('SIGINT');
  return { ...(await running), rules, left: readdirSync(env.TMPDIR) };
}

await t.test('the store loses nothing, and the demo leaves only its trace', async (t) => {
  // Some distributions allow user namespaces to root alone.
  const prefix = (await succeeds([...AS_NOBODY, 'unshare', '--user', '--map-root-user', '--net', 'true']))
    ? AS_NOBODY
    : [];
  const result = await demoUntil(/^(?=.*killDaemons: ended)(?=.*client: [1-9]).*drop packets/s, [], prefix);
  t.match(result, {
    exitCode: 130,
    stdout: /writes: [1-9]\d* acknowledged, 0 lost$/,
    stderr: /private network namespace/,
  });
  t.same(result.rules, [], 'its cuts are not in the network that it was started from');
  t.match(result.left.join(), /^gremlins-demo-\w+\.jsonl$/);
  t.ok(await until('its processes are gone', () => stores().length === 0));
});

await t.test('with no root and no iptables it says so, and catches a store that loses writes', async (t) => {
  const prefix = [
    'unshare',
    '--mount',
    'sh',
    '-c',
    'mount -t tmpfs none /usr/sbin && exec "$@"',
    'sh',
    ...AS_NOBODY,
  ];
  const result = await demoUntil(/(killDaemons: ended.*){3}/s, ['--buggy'], prefix);
  t.match(result, {
    exitCode: 1,
    stdout: /acknowledged, [1-9]\d* lost$/,
    stderr: /no network cuts: iptables is not installed/,
  });
});
