import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { randomStream } from '../../src/core/random.ts';
import { findTargets } from '../../src/host/processes/find.ts';
import { fault, GREMLINS, gremlins, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { pidsMatching, start } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';
import { interleaved, median, percentile, report, teardowns } from './measure.ts';

enterLab();
const t = teardowns();

function timed([program, ...values]) {
  const began = performance.now();
  if (spawnSync(program, values, { stdio: 'ignore' }).status !== 0) throw new Error(`${values} failed`);
  return performance.now() - began;
}

start(t, ['sleep', '600']);
const module = writeModule("export const nap = faults.pauseDaemons(['sleep'], 0);");
// The trace folder is full after this, as it is on a host in use.
for (let run = 0; run < 200; run++) timed([...GREMLINS, ...fault('pauseDaemons', ['sleep'], 0)]);
const times = await interleaved(40, {
  node: () => timed([GREMLINS[0], '-e', '0']),
  expression: () => timed([...GREMLINS, ...fault('pauseDaemons', ['sleep'], 0)]),
  module: () => timed([...GREMLINS, '-m', module, '-f', 'nap']),
});
const beside = (time) =>
  `${time.toFixed(0)} ms, ${(time / times.node).toFixed(2)} x node -e 0 (${times.node.toFixed(0)} ms)`;
report(
  'zero-length pause, start to exit',
  beside(times.expression),
  '2.75 x',
  times.expression <= 2.75 * times.node,
);
report('the same from a TypeScript module', beside(times.module));

// The target times its own pauses, as gaps between wake-ups 0.1 ms apart.
const gaps = join(scratch(), 'gaps');
const WITNESS = `const cell = new Int32Array(new SharedArrayBuffer(4));
for (let last = performance.now(); ; ) {
  Atomics.wait(cell, 0, 0, 0.1);
  const now = performance.now();
  if (now - last > 100) require('fs').appendFileSync(process.argv[1], now - last + '\\n');
  last = now;
}`;
const witness = start(t, [process.execPath, '-e', WITNESS, gaps]);
const pauses = Array(100).fill([
  ...fault('pauseDaemons', [{ pid: witness }], '200ms'),
  '-f',
  '(ctx) => ctx.sleep(0.02)',
]);
await gremlins(['-f', '(ctx) => ctx.sleep(0.5)', ...pauses.flat()]);
const errors = readFileSync(gaps, 'utf8')
  .trim()
  .split('\n')
  .map((gap) => Math.abs(gap - 200));
const worst = percentile(errors, 0.95);
report(
  `error of ${errors.length} pauses of 200 ms`,
  `median ${median(errors).toFixed(1)} ms, 95th percentile ${worst.toFixed(1)} ms`,
  '5 ms',
  worst <= 5,
);
await t.end();

start(t, ['tail', '-f', '/dev/null']);
const searches = {};
for (const count of [500, 5000]) {
  const more = count - pidsMatching(/^/).length;
  start(t, ['bash', '-c', `for ((i = 1; i < ${more}; i++)); do sleep 600 & done; wait`]);
  await until(`there are ${count} processes`, () => pidsMatching(/^/).length >= count, 120);
  const search = async () => {
    const began = performance.now();
    await findTargets([{ name: 'tail' }], { random: randomStream(1, '') });
    return performance.now() - began;
  };
  searches[count] = (await interleaved(21, { search })).search;
}
const growth = searches[5000] / searches[500];
report(
  'finding a target',
  `${searches[5000].toFixed(0)} ms among 5,000, ${growth.toFixed(1)} x among 500 (${searches[500].toFixed(1)} ms)`,
  '12 x',
  growth <= 12,
);
await t.end();
