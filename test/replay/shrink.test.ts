import fc from 'fast-check';
import t from 'tap';
import { randomStream } from '../../src/core/random.ts';
import { describeSchedule, keyOf, passesOver } from '../../src/replay/runs/schedule.ts';
import { shrink } from '../../src/replay/shrink.ts';

const periodic = (count) => ({
  steps: Array.from({ length: count }, (_, id) => ({
    id,
    at: 45 + id * 50,
    end: 50 + id * 50,
    lasts: 5,
    cut: false,
  })),
  length: count * 50 + 20,
});
const idsOf = ({ steps }) => steps.map(({ id }) => id);
const has = (schedule, ...ids) => ids.every((id) => idsOf(schedule).includes(id));

/** With the command's default limits. `judge` gives a verdict, or whether the trial fails. */
function search(whole, judge, more = {}) {
  return shrink({
    ...{
      whole,
      empty: { ...whole, steps: [] },
      passes: passesOver(),
      key: keyOf,
      describe: describeSchedule,
    },
    ...{
      maxTrials: 200,
      retries: 2,
      repeat: 5,
      keep() {},
      progress() {},
      signal: new AbortController().signal,
    },
    async trial(schedule) {
      const answer = judge(schedule);
      return typeof answer === 'string' ? answer : answer ? 'failed' : 'passed';
    },
    ...more,
  });
}

t.test('every pair planted among 64 faults is found exactly, in at most 60 trials all told', async (t) => {
  const wrong = [];
  let most = 0;
  for (let second = 1; second < 64; second++) {
    for (let first = 0; first < second; first++) {
      const { best, trials } = await search(periodic(64), (schedule) => has(schedule, first, second));
      if (`${idsOf(best)}` !== `${first},${second}`) wrong.push([first, second]);
      most = Math.max(most, trials);
    }
  }
  t.same(wrong, []);
  t.ok(most <= 60, `the worst pair took ${most}`);
});

t.test('gaps close and faults shorten, as far as the failure allows', async (t) => {
  const { best, trials, failed, of } = await search(periodic(64), ({ steps }) => {
    const [a, b] = [9, 40].map((wanted) => steps.find(({ id }) => id === wanted));
    return Boolean(a && b) && a.lasts >= 2 && b.at - a.end >= 10;
  });
  const [a, b] = best.steps;
  t.same([a.lasts, b.lasts, a.at < 0.2], [2.5, 0.1, true]);
  t.ok(b.at - a.end >= 10 && b.at - a.end < 20);
  t.ok(best.length - b.end < 0.2);
  t.same([failed, of], [5, 5]);
  t.ok(trials <= 60, `${trials} trials`);
});

t.test('a fault that matters only at its recorded time is found alone', async (t) => {
  const { best } = await search(periodic(16), ({ steps }) =>
    steps.some(({ id, at }) => id === 9 && at > 490),
  );
  t.same(idsOf(best), [9]);
});

t.test('any cause among overlapping faults is found, and candidates keep their order', async (t) => {
  const step = fc.record({ gap: fc.nat(5), lasts: fc.nat(9), needed: fc.boolean() });
  const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 12 }), async (drawn) => {
    let at = 0;
    const steps = drawn.map(({ gap, lasts }, id) => {
      at += gap;
      return { id, at, end: at + lasts, lasts, cut: false };
    });
    const cause = [...drawn.keys()].filter((id) => id === 0 || drawn[id].needed);
    let sound = true;
    const judge = (schedule) => {
      sound &&= schedule.steps.every(
        (each, index) =>
          each.at >= (schedule.steps[index - 1]?.at ?? 0) &&
          each.end >= each.at &&
          each.end <= schedule.length + 0.01,
      );
      return has(schedule, ...cause);
    };
    const { best } = await search({ steps, length: at + 10 }, judge);
    return sound && `${idsOf(best)}` === `${cause}`;
  });
  await t.resolves(fc.assert(property, { seed: 1 }));
});

t.test('a failure that shows seven times in ten still shrinks to its cause', async (t) => {
  const exact = { 0: 0, 2: 0 };
  for (const retries of [0, 2]) {
    for (let seed = 0; seed < 50; seed++) {
      const random = randomStream(seed, 'flaky');
      const judge = (schedule) => has(schedule, 3, 20) && random.float() < 0.7;
      const result = await search(periodic(32), judge, { retries }).catch(() => undefined);
      if (result?.best.steps.length === 2) exact[retries]++;
    }
  }
  t.ok(exact[2] >= 43 && exact[2] > exact[0] + 10, JSON.stringify(exact));
});

t.test('a shortening that leaves the failure rare is taken back', async (t) => {
  let lucky = 2;
  const { best, failed } = await search(
    periodic(1),
    ({ steps: [only] }) => only?.lasts === 5 || (only && lucky-- > 0),
  );
  t.same([best.steps[0].lasts, failed], [5, 5]);
});

t.test('an inconclusive trial is tried again, and never counts as a failure', async (t) => {
  let count = 0;
  const sometimes = await search(periodic(8), (schedule) =>
    count++ % 2 ? has(schedule, 5) : 'inconclusive',
  );
  t.same(idsOf(sometimes.best), [5]);
  const needsSetUp = (schedule) => has(schedule, 5) && (has(schedule, 1) || 'inconclusive');
  t.same(idsOf((await search(periodic(8), needsSetUp)).best), [1, 5]);
});

t.test('nothing is kept unless the whole fails and the empty one passes', async (t) => {
  await t.rejects(
    search(periodic(4), () => false, { keep: t.fail }),
    /did not fail again/,
  );
  await t.rejects(
    search(periodic(4), () => true, { keep: t.fail }),
    /fails with no faults at all/,
  );
});

t.test('it keeps to its budget, and still measures the result', async (t) => {
  let trials = 0;
  const result = await search(periodic(64), (schedule) => ++trials && has(schedule, 1, 60), {
    maxTrials: 12,
  });
  t.match(result, { trials: 12, cutShort: 'budget', failed: 3, of: 3 });
  t.equal(trials, 12);
  t.ok(has(result.best, 1, 60) && result.best.steps.length < 64);
});
