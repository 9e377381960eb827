import { join } from 'node:path';
import t from 'tap';
import { runExample } from '../helpers/examples.ts';
import { readTrace } from '../helpers/gremlins.ts';

await t.test('Redis with Sentinel loses acknowledged writes, and the partition is the cause', async (t) => {
  const { stdout, stderr, exitCode, folder } = await runExample(t, 'redis-sentinel', '--short');
  t.equal(exitCode, 0, 'it ran to its end', { stderr });
  t.match(stderr, /writes acknowledged, [1-9]\d* lost/);
  t.match(stdout, /shrunk from 2 faults .* to 1 fault/);
  const { events } = readTrace(join(folder, 'cause.jsonl'));
  t.same(
    events.flatMap(({ builtin }) => builtin ?? []),
    ['cluster.partition'],
  );
});

await t.test('five etcd members lose none', async (t) => {
  const { stdout, stderr, exitCode } = await runExample(t, 'etcd', '--short');
  t.equal(exitCode, 0, 'it passed', { stderr });
  t.match(stdout, /faults: 3 run, 0 skipped, 0 failed/);
  t.equal(stderr.match(/[1-9]\d* writes acknowledged, 0 lost/g)?.length, 5);
});
