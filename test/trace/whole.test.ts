import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { Thinner } from '../../src/trace/thinning.ts';
import { writeFile } from '../helpers/explore.ts';
import { fault, freshState, gremlins, hold, readTrace, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { run, start } from '../helpers/processes.ts';
import { echo, exchange, serve } from '../helpers/proxy.ts';

enterLab();
const pid = start(t, ['sleep', '1000']);
const pause = (time) => fault('pauseDaemons', [{ pid }], time);

await t.test('thinning keeps every fault, every change of health and every count', async (t) => {
  const stretches = fc.array(fc.record({ ok: fc.boolean(), count: fc.integer({ min: 1, max: 20_000 }) }), {
    maxLength: 6,
  });
  const keeps = (given) => {
    const thinner = new Thinner();
    const events = given.flatMap(({ ok, count }, at) => [
      { type: 'start', at },
      ...Array.from({ length: count }, (_, index) => ({
        type: 'probe',
        probe: 'p',
        ok,
        latency: index % 97,
        at,
      })),
    ]);
    const kept = [...events.flatMap((event) => thinner.take(event)), ...thinner.rest()];
    const digest = (list) => {
      const tries = list.filter(({ type }) => type === 'probe');
      return JSON.stringify([
        list.filter(({ type }) => type === 'start'),
        tries.filter(({ ok }, index) => ok !== tries[index - 1]?.ok).map(({ at }) => at),
        [true, false].map((state) =>
          tries.reduce((sum, { ok, omitted = 0 }) => sum + (ok === state ? 1 + omitted : 0), 0),
        ),
      ]);
    };
    return digest(kept) === digest(events) && kept.length < 25_000;
  };
  t.doesNotThrow(() => fc.assert(fc.property(stretches, keeps), { seed: 1, numRuns: 20 }));
});

await t.test("a busy proxy's trace keeps its beginning, and stays small", async (t) => {
  const state = freshState();
  const rules = writeFile('rules.yml', 'faults: [{ when: { from: client }, do: drop }]');
  const upstream = await serve(t, echo);
  const running = gremlins([
    'proxy',
    '--protocol',
    'jsonl',
    '--listen',
    '7500',
    '--upstream',
    `${upstream}`,
    '--rules',
    rules,
  ]);
  await running.logged(/listening/);
  await exchange(t, 7500, '{}\n'.repeat(600_000));
  running.kill('SIGTERM');
  const { events } = readTrace(await running);
  const [name, ...more] = readdirSync(join(state, 'traces'));
  t.same([more, statSync(join(state, 'traces', name)).size < 10e6], [[], true]);
  t.match(events.slice(0, 3), [{ type: 'proxy' }, { type: 'start' }, { type: 'applied' }]);
  const hits = events.filter(({ type }) => type === 'message-fault');
  t.equal(
    hits.reduce((sum, { omitted = 0 }) => sum + 1 + omitted, 0),
    600_000,
  );
});

await t.test('on a full disk events wait for room, or the trace says that it is not whole', async (t) => {
  const disk = scratch();
  await run(['mount', '-t', 'tmpfs', '-o', 'size=256k', 'small', disk]);
  const module = writeModule(`
    const blinks = async () => { for (let count = 0; count < 30; count++) await ${pause(0)[1]}(); };
    export const for_a_while = metafaults.during(faults.fillDisk({ path: '${disk}', duration: 600 }), blinks);
    export const for_good = metafaults.sequence(${pause(0)[1]}, faults.command({ run: ['sh', '-c', 'cat /dev/zero >${disk}/x; true'] }), blinks);`);
  const trace = join(disk, 'run.jsonl');
  t.match(await gremlins(['-m', module, '-f', 'for_a_while', '--trace', trace]), {
    exitCode: 0,
    stderr: /wait in memory/,
  });
  const { header, events } = readTrace(trace);
  t.same([header.whole, events.filter(({ type }) => type === 'reverted').length], [true, 31]);

  t.match(await gremlins(['-m', module, '-f', 'for_good', '--trace', trace]), {
    stderr: /events are missing/,
  });
  t.equal(readTrace(trace).header.whole, false);
  t.match(await gremlins(['replay', trace]), { exitCode: 125, stdout: /^no verdict: .* is not whole/m });
  t.match(await gremlins(['report', trace]), { stdout: /^No verdict/, stderr: /is not whole/ });
});

await t.test('two live runs do not share a trace', async (t) => {
  const trace = join(scratch(), 'run.jsonl');
  const { running } = await hold(t, [...pause(600), '--trace', trace]);
  const before = readFileSync(trace, 'utf8');
  freshState();
  t.match(await gremlins([...pause(0), '--trace', trace]), {
    exitCode: 2,
    stderr: `a live run (pid ${running.pid}) is writing it`,
  });
  t.equal(readFileSync(trace, 'utf8'), before);
});
