// Every built-in that needs no guest, at zero length, from start to exit. Each is set up as for the contract suite.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { builtins } from '../../src/trace/builtins.ts';
import { GREMLINS } from '../helpers/gremlins.ts';
import { enterLab } from '../helpers/lab.ts';
import { enterOwnCgroups } from '../helpers/resources.ts';
import { interleaved, report, teardowns } from './measure.ts';

enterLab(1);
enterOwnCgroups();
const TARGETS = { losePackets: 4, delayPackets: 6 };

async function timed([program, ...values]) {
  const began = performance.now();
  const [status] = await once(spawn(program, values, { stdio: 'ignore' }), 'exit');
  if (status !== 0) throw new Error(`${values} failed`);
  return performance.now() - began;
}

for (const name of process.env.FAULTS?.split(',') ?? builtins().keys()) {
  const { default: setUp } = await import(`../faults/cases/${name}.ts`);
  if (!setUp) continue;
  const t = teardowns();
  const call = `faults.${name}.fromParameters(${JSON.stringify((await setUp(t)).parameters(0))})`;
  const times = await interleaved(TARGETS[name] ? 21 : 5, {
    node: () => timed([GREMLINS[0], '-e', '0']),
    fault: () => timed([...GREMLINS, '-f', call]),
  });
  const ratio = times.fault / times.node;
  report(
    name,
    `${times.fault.toFixed(0)} ms, ${ratio.toFixed(1)} x node -e 0`,
    TARGETS[name] && `${TARGETS[name]} x`,
    ratio <= TARGETS[name],
  );
  await t.end();
}
