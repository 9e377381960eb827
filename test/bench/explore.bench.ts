// Steps a second of whole explorations, start-up included, beside the same with DSTest's fixed sleep at each step.
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { SCHEDULERS } from '../../src/explore/schedulers.ts';
import { enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { fixture } from '../helpers/processes.ts';
import { interleaved, report } from './measure.ts';

enterLab();
const { explore } = await import(join(ROOT, 'dist/index.js'));

const STEPS = 200;
const sleepy = (choices, turn) => setTimeout(30).then(() => SCHEDULERS.random(choices, turn));

async function stepsPerSecond(type, flags, timeouts = {}) {
  const start = [process.execPath, fixture('token-ring.js'), '{id}', '{port}', '{peers}', STEPS, ...flags];
  const config = {
    nodes: { count: 3, start },
    protocol: 'jsonl',
    timeouts,
    scheduler: { type, steps: STEPS, iterations: 1 },
  };
  const { steps, seconds, failure } = await explore(config, { out: scratch(), seed: 1 });
  if (failure || steps !== STEPS) throw new Error(`the ring took ${steps} steps: ${failure?.reason}`);
  return steps / seconds;
}

for (const [name, flags, target] of [
  ['three nodes in a ring', [], 'at least 10 times'],
  ['requests and replies on one connection, with Nagle on', ['--answer']],
]) {
  const { quiet, unwaiting, sleep } = await interleaved(3, {
    // By default a search also lets time pass now and then, for the nodes' timers.
    unwaiting: () => stepsPerSecond('random', flags, { wait: 0 }),
    quiet: () => stepsPerSecond('random', flags),
    sleep: () => stepsPerSecond(sleepy, flags),
  });
  const figures = `${quiet.toFixed(0)} steps/s, ${sleep.toFixed(0)} with a 30 ms sleep: ${(quiet / sleep).toFixed(1)} times`;
  report(name, figures, target, quiet / sleep >= 10);
  report(
    '  with timeouts.wait at 0',
    `${unwaiting.toFixed(0)} steps/s: ${(unwaiting / sleep).toFixed(1)} times`,
  );
}
