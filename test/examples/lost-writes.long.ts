import t from 'tap';
import { runExample } from '../helpers/examples.ts';

t.setTimeout(3_600_000);

await t.test('15 or more faults on Redis shrink to at most 2, which reproduce 16 times in 20', async (t) => {
  const { stdout, stderr, exitCode } = await runExample(t, 'redis-sentinel');
  t.equal(exitCode, 0, 'it ran to its end', { stderr });
  const [line, from, to] = stdout.match(/shrunk from (\d+) faults .* to (\d+) fault.*/);
  t.ok(from >= 15 && to <= 2, line);
  const [replays, lost] = stdout.match(/replays that lost writes: (\d+) of 20/);
  t.ok(lost >= 16, replays);
});

await t.test('etcd loses nothing under 100 faults or more', async (t) => {
  const { stdout, stderr, exitCode } = await runExample(t, 'etcd');
  t.equal(exitCode, 0, 'it passed', { stderr });
  const [line, count] = stdout.match(/faults: (\d+) run.*/);
  t.ok(count >= 100, line);
});
