import t from 'tap';
import { UndoError } from '../../src/core/errors.ts';
import { during } from '../../src/core/faults/during.ts';
import { all, sequence } from '../../src/core/faults/metafaults.ts';
import { mark, timeline, virtualRun } from '../helpers/virtual.ts';

const run = (fault, options = {}) => virtualRun((root) => root.run(fault), options);

t.test('an effect ends on time', async (t) => {
  t.same(timeline(await run(mark('a', '5m'))), ['+a 0', '-a 300']);
});

t.test('an effect ends when the run is stopped, and nothing after it starts', async (t) => {
  const result = await run(sequence(mark('a', 10), mark('b', 10)), { stopAt: 3 });
  t.same(timeline(result), ['+a 0', '-a 3']);
  t.match(result.events.at(-1), { type: 'end', outcome: 'interrupted' });
});

t.test('leaving a scope undoes newest first, under a fresh signal, and reports every failure', async (t) => {
  const order = [];
  const result = await run(({ scope }) => {
    for (const name of ['a', 'b', 'c']) {
      scope.defer((signal) => {
        order.push([name, signal.aborted]);
        if (name !== 'b') throw new Error(`${name} stuck`);
      });
    }
    throw new Error('the body failed');
  });
  t.same(order, [
    ['c', false],
    ['b', false],
    ['a', false],
  ]);
  t.type(result.error, UndoError);
  t.equal(result.error.message, 'c stuck\na stuck');
  t.equal(result.failure, result.error, 'and stops the run');
});

t.test('an effect that fails to apply or verify is reverted', async (t) => {
  for (const step of ['apply', 'verify']) {
    const reverts = t.capture(mark.definition.effect, 'revert');
    const result = await run(mark('a', 5, step));
    t.equal(result.error.message, `a failed to ${step}`);
    t.equal(reverts().length, 1);
    t.same(timeline(result), [], 'and is not reported as having taken hold');
  }
});

t.test("a built-in called bare joins the scope of the user's fault", async (t) => {
  const result = await run(async function mine() {
    await mark('a', 1)();
    await mark('b', 1)();
  });
  t.same(
    result.events.filter(({ type }) => type === 'applied').map(({ path }) => path),
    ['mine/mark', 'mine/mark#2'],
  );
});

t.test("a user's fault that throws ends what it had started", async (t) => {
  const result = await run((ctx) =>
    Promise.all([mark('a', 100)(), ctx.sleep(2).then(() => Promise.reject(new Error('no')))]),
  );
  t.same(timeline(result), ['+a 0', '-a 2']);
  t.equal(result.error.message, 'no');
});

t.test('a forgotten await is an error that says so', async (t) => {
  const cutShort = await run(() => void mark('a', 5)());
  t.match(cutShort.error.message, /mark was called without await/);
  t.equal(cutShort.endedAt, 0);
  const swallowed = await run(async (ctx) => {
    mark('a', 1, 'apply')();
    await ctx.sleep(5);
  });
  t.match(swallowed.error.message, /without await/, 'also when the fault was over by then');
});

t.test('a fault that is returned or awaited without being called is an error that says so', async (t) => {
  const slips = [() => mark('a', 5), async () => void (await mark('a', 5)), () => () => {}];
  for (const slip of slips) t.match((await run(slip)).error.message, /without being called/);
});

t.test("a user's fault that ignores its signal does not hold up healing", async (t) => {
  const deaf = () => new Promise(() => {});
  const result = await run(all(mark('a', 100), deaf), { stopAt: 1 });
  t.same(timeline(result), ['+a 0', '-a 1']);
  t.equal(result.endedAt, 3);
});

t.test("a user's finally block runs before the run ends", async (t) => {
  let cleaned = false;
  const tidy = async (ctx) => {
    try {
      await ctx.sleep(100);
    } finally {
      await ctx.clock.sleep(1);
      cleaned = true;
    }
  };
  t.equal((await run(tidy, { stopAt: 1 })).endedAt, 2);
  t.ok(cleaned);
});

t.test('extras and spared paths reach every scope inside', async (t) => {
  const path = { peer: '10.0.0.1', port: 22 };
  const inner = (ctx) => [ctx.match, ctx.scope.spared];
  const outer = during(mark('a', 5), inner);
  const { value } = await virtualRun((root) => root.run(outer, { extras: { match: 'x' }, spare: [path] }));
  t.same(value, ['x', [path]]);
});
