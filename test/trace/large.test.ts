import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { faultEvents, jsonLines, writeTrace } from '../helpers/traces.ts';

enterLab();

await t.test('a million events are summed up in a heap far smaller than their file', async (t) => {
  const file = join(scratch(), 'trace.jsonl');
  writeTrace(file, []);
  const probe = { at: 1, path: 'profile/1', type: 'probe', probe: 'db', ok: true, latency: 0.001 };
  const block = jsonLines([...faultEvents(), ...Array(16).fill(probe)]).repeat(1000);
  for (let count = 0; count < 50; count++) appendFileSync(file, block);
  const command = ['--max-old-space-size=24', join(ROOT, 'bin/gremlins.js'), 'report', file];
  const { stdout } = await execa(process.execPath, command, { env: { NODE_OPTIONS: '' } });
  t.match(stdout, /faults: 50000 run/);
  t.match(stdout, /0 of 800000 tries failed/);
});
