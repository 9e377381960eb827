import t from 'tap';
import { percentile } from '../bench/measure.ts';
import { enterLab } from '../helpers/lab.ts';
import { killRuns } from './sigkill.ts';

enterLab();
await t.test('200 runs killed with SIGKILL are mended within a second', async (t) => {
  const times = await killRuns(t, 200);
  t.ok(
    Math.max(...times) < 1,
    `median ${percentile(times, 0.5).toFixed(2)} s, slowest ${Math.max(...times).toFixed(2)} s`,
  );
});
