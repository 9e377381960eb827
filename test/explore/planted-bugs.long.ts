import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { explore } from '../../src/index.ts';
import { REGISTER } from '../helpers/explore.ts';
import { gremlins, readTrace } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';

enterLab();
t.setTimeout(0);

const chosen = (file) => readTrace(file).events.filter(({ step, drain }) => step && !drain);

function search(name, scheduler, more) {
  const config = parse(readFileSync(join(REGISTER, `${name}.yml`), 'utf8'));
  const changed = { ...config, scheduler: { ...config.scheduler, replays: 0, ...scheduler }, ...more };
  return explore(changed, { directory: REGISTER, out: scratch() });
}

for (const [bug, cause] of [
  ['reorder', /^\[\]$/],
  ['crash', /crash|restart/],
  ['drop', /^\["drop"\]$/],
]) {
  await t.test(bug, { timeout: 0 }, async (t) => {
    let failure;
    for (const type of ['pct', 'random']) {
      const results = [];
      for (let seed = 1; seed <= 10; seed++) results.push(await search(bug, { type, seed }));
      const found = results.filter((result) => result.failure);
      t.ok(
        found.length >= 9,
        `${type}: found on ${found.length} seeds, in iterations ${found.map(({ iterations }) => iterations)}`,
      );
      failure = found[0].failure.trace;
    }

    let repeated = 0;
    for (let count = 0; count < 10; count++) {
      const { exitCode, stdout } = await gremlins(['replay', failure]);
      if (exitCode === 1 && stdout.startsWith('followed')) repeated++;
    }
    t.equal(repeated, 10, 'replays 10 times of 10');

    const { exitCode, stdout } = await gremlins(['shrink', failure]);
    t.comment(stdout);
    const shrunk = chosen(failure.replace('.jsonl', '.shrunk.jsonl'));
    t.ok(exitCode === 0 && shrunk.length < chosen(failure).length, 'shrinks');
    t.match(stdout, /reproduced: (\d+) of \1 times/);
    t.match(JSON.stringify(shrunk.flatMap((step) => step.do ?? [])), cause);
    if (bug !== 'reorder')
      t.notOk((await search(bug, { seed: 1, iterations: 30 }, { faults: [] })).failure, 'needs its fault');
  });
}

await t.test('the corrected protocol passes 200 iterations', { timeout: 0 }, async (t) => {
  const { failure, iterations, steps, faults } = await search('correct', { seed: 1 });
  t.same([failure, iterations], [undefined, 200], `${steps} steps, ${JSON.stringify(faults)}`);
  t.ok(Object.values(faults).every((count) => count > 100));
});
