import { once } from 'node:events';
import { createServer } from 'node:http';
import t from 'tap';
import { aborted } from '../../src/core/clock.ts';
import { during } from '../../src/core/faults/during.ts';
import { runProfile } from '../../src/core/faults/trigger.ts';
import { openStateFolder } from '../../src/healing/state-folder.ts';
import { whenHealthy } from '../../src/run/health/when-healthy.ts';
import { Run } from '../../src/run/run.ts';
import { Periodic } from '../../src/triggers/periodic.ts';
import { Probe } from '../../src/triggers/probe.ts';
import { enterLab } from '../helpers/lab.ts';
import { pidsMatching } from '../helpers/processes.ts';
import { mark, timeline, virtualRun } from '../helpers/virtual.ts';
import { until } from '../helpers/wait.ts';

enterLab();
// A virtual clock does not wait for a module to load.
await import('../../src/run/health/when-healthy.ts');
const loaded = (body) => async (root) => {
  let waiting = true;
  const result = Promise.resolve(body(root)).finally(() => {
    waiting = false;
  });
  result.catch(() => {});
  const begun = new Promise((resolve) => root.runtime.subscribe(resolve));
  void begun.then(() => {
    waiting = false;
  });
  while (waiting) await root.clock.sleep(0);
  return result;
};
const ofType = ({ events }, type) => events.filter((event) => event.type === type);
const downBetween = (from, to) => (ctx) => ctx.clock.now() < from || ctx.clock.now() >= to;

/** The first result of a probe, on the real clock. */
async function firstTry(check, timeout = 30) {
  const run = new Run(openStateFolder(), 1);
  let result;
  run.subscribe((event) => {
    if (event.type !== 'probe') return;
    result = event;
    run.stop('test');
  });
  await run.execute((root) => runProfile(root, [Probe(1, check, { timeout })]));
  return result ?? run.failure;
}

await t.test('each kind of check tells health from sickness, and times out', async (t) => {
  const server = createServer(({ url }, response) => {
    if (url !== '/hang') response.writeHead(url === '/sick' ? 503 : 200).end();
  }).listen(8080, '::');
  await once(server, 'listening');
  t.teardown(() => void server.close().closeAllConnections());
  const healthy = [
    'http://127.0.0.1:8080/',
    '127.0.0.1:8080',
    'tcp://[::1]:8080',
    ['true'],
    () => {},
    async () => 1,
  ];
  for (const check of healthy) t.match(await firstTry(check), { ok: true, latency: Number }, `${check}`);
  for (const [check, error] of [
    ['http://127.0.0.1:8080/sick', 'HTTP status 503'],
    ['127.0.0.1:8081', 'ECONNREFUSED'],
    [['sh', '-c', 'echo no quorum; exit 3'], 'it exited with status 3: no quorum'],
    [() => false, 'it returned false'],
    [() => Promise.reject(new Error('boom')), 'boom'],
  ])
    t.match(await firstTry(check), { ok: false, error });
  for (const check of [
    'http://127.0.0.1:8080/hang',
    ['sh', '-c', 'sleep 777; true'],
    (ctx) => aborted(ctx.signal),
  ])
    t.match(await firstTry(check, '200ms'), { ok: false, error: 'no answer in 200ms' });
  await until("the command's children are gone", () => pidsMatching(/sleep 777/).length === 0);
  t.equal(
    (await firstTry('http://me:secret@127.0.0.1:8080/x?token=secret')).probe,
    'http://127.0.0.1:8080/x',
  );
  t.match((await firstTry(['no-such-program'])).error.message, /no-such-program was not found/);
});

await t.test('a bad argument is named', async (t) => {
  t.throws(() => Probe(1, 'redis-cli ping'), /triggers.Probe: check: expected a function, an argument array/);
  t.throws(() => Probe(1, 'db'), /got 'db'/);
  t.throws(() => Probe(1, 'db:1', { failafter: 1 }), /Did you mean failAfter/);
  t.throws(() => whenHealthy(mark('a', 1), () => true), /check: expected/);
});

await t.test('a probe bears a short outage, and a long one heals all and fails the run', async (t) => {
  const run = (to) => {
    const profile = [Probe(1, downBetween(10, to), { failAfter: 5, name: 'db' }), Periodic(8, mark('a', 20))];
    return virtualRun(
      loaded((root) => runProfile(root, profile)),
      { stopAt: 30 },
    );
  };
  const short = await run(15);
  t.equal(short.failure, undefined);
  t.equal(ofType(short, 'probe').filter(({ ok }) => !ok).length, 5);
  const long = await run(99);
  t.match(long.failure.message, 'probe db failed for longer than 5s');
  t.same(timeline(long), ['+a 8', '-a 16']);
});

await t.test('whenHealthy waits before and after, and traces the time to recover', async (t) => {
  const check = (ctx) => downBetween(0, 1.95)(ctx) && downBetween(3, 9.95)(ctx);
  const result = await virtualRun(loaded((root) => root.run(whenHealthy(check, mark('a', 5)))));
  t.equal(Math.round(ofType(result, 'applied')[0].at), 2);
  t.equal(ofType(result, 'recovered')[0].after, 3);
  t.equal(Math.round(result.endedAt), 10);
});

await t.test('no health beforehand skips the fault, and none afterwards fails the run', async (t) => {
  const run = (from) => {
    const gated = whenHealthy(downBetween(from, 99), mark('a', 5), { timeout: 3 });
    return virtualRun(loaded((root) => root.run(gated)));
  };
  const before = await run(0);
  t.same([timeline(before), before.error.name, before.failure], [[], 'SkipError', undefined]);
  t.match((await run(1)).failure.message, 'did not recover within 3s');
});

await t.test('a fault that is ended early is still recovered from', async (t) => {
  const gated = whenHealthy(downBetween(1, 5.95), mark('a', 100));
  const result = await virtualRun(loaded((root) => root.run(during(gated, (ctx) => ctx.sleep(2)))));
  t.same([result.error, ofType(result, 'recovered')[0].after], [undefined, 4]);
});
