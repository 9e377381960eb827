import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { openSync, truncateSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { clusterModule, startDaemon } from '../helpers/cluster.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { isRunning, isStopped, procFile, start } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';
import { median, percentile, report, teardowns } from './measure.ts';

enterLab();
const t = teardowns();
const newLog = () => {
  const path = join(scratch(), 'app.log');
  writeFileSync(path, '');
  return { path, descriptor: openSync(path, 'a') };
};
const milliseconds = (values) =>
  `${median(values).toFixed(2)} ms (p95 ${percentile(values, 0.95).toFixed(2)})`;

/** Milliseconds from writing a line until the kernel shows the process as stopped. */
async function reaction({ descriptor }, pid) {
  const nap = new Int32Array(new SharedArrayBuffer(4));
  const began = performance.now();
  writeSync(descriptor, 'INFO became leader at term 7\n');
  while (!isStopped(pid)) {
    if (performance.now() - began > 10_000) throw new Error('the line did not lead to a pause');
    Atomics.wait(nap, 0, 0, 0.1);
  }
  const took = performance.now() - began;
  await until('it runs again', () => isRunning(pid));
  await setTimeout(30);
  return took;
}

async function latency() {
  const [ours, theirs] = [newLog(), newLog()];
  // Matched by name, as a profile would, so that the search for it is timed too.
  const [pid, shellPid] = [start(t, ['sleep', '1000']), start(t, ['tail', '-f', '/dev/null'])];
  const module = clusterModule(`export const profile = [
    triggers.LogWatch('${ours.path}', /became leader/, faults.pauseDaemons([{ name: 'sleep', args: '1000' }], '30ms'))];`);
  await startDaemon(t, ['-p', module], { ready: /watching/ });
  const script =
    'tail -F "$0" | grep --line-buffered "became leader" | while read -r _; do kill -STOP $1; sleep 0.03; kill -CONT $1; done';
  start(t, ['bash', '-c', script, theirs.path, `${shellPid}`]);
  const samples = { ours: [], theirs: [] };
  for (let round = 0; round < 150; round++) {
    samples.ours.push(await reaction(ours, pid));
    samples.theirs.push(await reaction(theirs, shellPid));
  }
  const figures = `${milliseconds(samples.ours)}; tail | grep | kill ${milliseconds(samples.theirs)}`;
  report('log line to stopped process', figures, '10 ms at the median', median(samples.ours) <= 10);
}

async function throughput() {
  const log = newLog();
  const lines = (count) =>
    Array.from(
      { length: count },
      (_, index) =>
        `2027-01-04 12:00:00,${index % 1000} INFO [handler-${index}] regionserver.HRegion: flushed memstore of 12.5 MB in 48ms\n`,
    ).join('');
  const module = clusterModule(
    `export const profile = [triggers.LogWatch('${log.path}', /ERROR .*mark (\\d+)/, () => {})];`,
  );
  const { daemon } = await startDaemon(t, ['-p', module], { ready: /watching/ });
  const megabytes = (field) =>
    Math.round(procFile(daemon.pid, 'status').match(`${field}:\\s+(\\d+)`)[1] / 1024);
  const cpuSeconds = () =>
    procFile(daemon.pid, 'stat')
      .split(' ')
      .slice(13, 15)
      .reduce((sum, ticks) => sum + ticks / 100, 0);
  let marks = 0;
  const caughtUp = async () => {
    const began = performance.now();
    const seen = daemon.logged(new RegExp(`mark ${++marks}'`));
    writeSync(log.descriptor, `ERROR mark ${marks}\n`);
    await seen;
    return performance.now() - began;
  };

  const batch = lines(1000);
  const [idle, cpuBefore, began] = [megabytes('VmRSS'), cpuSeconds(), performance.now()];
  const peaks = [];
  const lags = [];
  for (let count = 1; count <= 2000; count++) {
    writeSync(log.descriptor, batch);
    if (count % 200 === 0) {
      lags.push(await caughtUp());
      peaks.push(megabytes('VmHWM'));
      truncateSync(log.path);
    }
    const ahead = began + count * 10 - performance.now();
    if (ahead > 0) await setTimeout(ahead);
  }
  const seconds = (performance.now() - began) / 1000;
  report(
    `${Math.round(2e6 / seconds)} lines a second for ${Math.round(seconds)} s`,
    `at most ${Math.round(Math.max(...lags))} ms behind, ${Math.round(((cpuSeconds() - cpuBefore) / seconds) * 100)}% of a core; ` +
      `${idle} MB idle, peak ${peaks[0]} MB after 200,000 lines and ${peaks.at(-1)} MB after 2,000,000`,
    'keeps up with 100,000 in bounded memory',
    seconds < 20.5 && Math.max(...lags) < 1000 && peaks.at(-1) < peaks[0] * 1.5,
  );

  const burstBegan = performance.now();
  for (let count = 0; count < 3000; count++) writeSync(log.descriptor, batch);
  await caughtUp();
  const rate = (since) => `${(3e3 / (performance.now() - since)).toFixed(1)} million lines a second`;
  const ours = rate(burstBegan);
  const grepBegan = performance.now();
  await once(spawn('grep', ['-cE', 'ERROR .*mark [0-9]+', log.path]), 'exit');
  report(
    'a burst of 3,000,000 lines',
    `${ours}, peak ${megabytes('VmHWM')} MB; grep on the finished file ${rate(grepBegan)}`,
  );
}

await latency();
await throughput();
await t.end();
process.exit();
