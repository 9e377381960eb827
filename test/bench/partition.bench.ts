import { openStateFolder } from '../../src/healing/state-folder.ts';
import { cluster, metafaults, partitions } from '../../src/index.ts';
import { Run } from '../../src/run/run.ts';
import { clusterModule, makeCertificate, startNodes, TOKEN } from '../helpers/cluster.ts';
import { addressOf, enterLab } from '../helpers/lab.ts';
import { median, report, teardowns } from './measure.ts';

enterLab(25);
const t = teardowns();
const tls = await makeCertificate(Array.from({ length: 25 }, (_, index) => addressOf(index + 1)));
const module = clusterModule(
  `export const profile = [triggers.WebServerTrigger(12321, { host: '::', tls: ${JSON.stringify(tls)} })];`,
);
const { urls } = await startNodes(t, 25, module, 'https');

/** Milliseconds until the conductor has heard that the last node has cut, and from the first node to the last. */
async function land(count) {
  const nodes = cluster(Object.fromEntries(Object.entries(urls).slice(0, count)), {
    token: TOKEN,
    ca: tls.cert,
    lease: 60,
  });
  const times = [];
  const run = new Run(openStateFolder(), count);
  const began = performance.now();
  run.subscribe(({ type }) => type === 'applied' && times.push(performance.now() - began));
  await run.execute((root) => root.run(metafaults.during(nodes.partition(partitions.halves, 600), () => {})));
  if (run.failure) throw run.failure.error;
  if (times.length !== count) throw new Error(`${times.length} of ${count} nodes cut`);
  return { total: times.at(-1), spread: times.at(-1) - times[0] };
}

// The first opens the connections.
await land(25);
const samples = { 5: [], 25: [] };
for (let round = 0; round < 9; round++) for (const count of [5, 25]) samples[count].push(await land(count));

const perNode = {};
for (const count of [5, 25]) {
  const [total, spread] = ['total', 'spread'].map((key) =>
    median(samples[count].map((sample) => sample[key])),
  );
  perNode[count] = total / count;
  report(
    `halves of ${count} nodes over TLS, all on this machine`,
    `${total.toFixed(0)} ms, ${perNode[count].toFixed(1)} ms a node; ${spread.toFixed(0)} ms from first to last`,
  );
}
const ratio = perNode[25] / perNode[5];
report('time a node, 25 against 5', `${ratio.toFixed(2)} times`, 'at most 3', ratio <= 3);
await t.end();
process.exit();
