import { readdirSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { GREMLINS, gremlins, writeModule } from '../helpers/gremlins.ts';
import { enterLab } from '../helpers/lab.ts';
import { pidsMatching, procFile, start } from '../helpers/processes.ts';
import { median, report, teardowns } from './measure.ts';

enterLab();
const t = teardowns();
const sum = (values) => values.reduce((total, value) => total + value, 0);
const withWatchdog = (pid) => [
  pid,
  ...pidsMatching(/^gremlins-watchdog/).filter((each) =>
    procFile(each, 'status').includes(`PPid:\t${pid}\n`),
  ),
];
const megabytes = (pid) =>
  sum(withWatchdog(pid).map((each) => procFile(each, 'status').match(/VmRSS:\s+(\d+)/)[1] / 1024));
const cpuSeconds = (pid) =>
  sum(
    withWatchdog(pid).flatMap((each) =>
      readdirSync(`/proc/${each}/task`).map(
        (task) => Number.parseInt(procFile(each, `task/${task}/schedstat`), 10) / 1e9,
      ),
    ),
  );

const source = "export const profile = [triggers.Periodic(600, faults.pauseDaemons(['sleep'], 1))];";
const module = writeModule(source);
await gremlins(['-p', module, '--for', '100ms']);
const bare = start(t, [GREMLINS[0], '-e', 'setInterval(() => {}, 1e6)']);
const daemons = {
  'a built-in profile': start(t, [...GREMLINS, '-p', 'hbase']),
  'a TypeScript module': start(t, [...GREMLINS, '-p', module]),
  'a module that is new, and so compiled': start(t, [...GREMLINS, '-p', writeModule(source)]),
};
// V8 shrinks its heap a few times in the first half minute.
await setTimeout(40_000);
const before = Object.values(daemons).map(cpuSeconds);
await setTimeout(25_000);
for (const [index, [what, pid]] of Object.entries(daemons).entries()) {
  const ratio = megabytes(pid) / megabytes(bare);
  const percent = ((cpuSeconds(pid) - before[index]) / 25) * 100;
  report(
    `idle with its watchdog, ${what}`,
    `${megabytes(pid).toFixed(0)} MB, ${ratio.toFixed(2)} x bare Node (${megabytes(bare).toFixed(0)} MB)`,
    '1.6 x',
    ratio <= 1.6,
  );
  report('  its CPU over 25 s', `${percent.toFixed(3)}%`, '0.1%', percent < 0.1);
}
await t.end();

// Each firing is a real, journalled and traced pause.
const triggers = [1, 2, 3].map(
  () => `triggers.Periodic('1ms', faults.pauseDaemons([{ pid: ${start(t, ['sleep', '3600'])} }], 0))`,
);
const running = gremlins(['-p', `[${triggers}]`, '--for', '20m'], { buffer: false });
running.stderr.removeAllListeners('data');
const samples = [];
let firings = 0;
for await (const line of running.iterable({ from: 'stderr' })) {
  if (!line.endsWith('ended') || ++firings % 1000 > 0) continue;
  samples.push({ memory: megabytes(running.pid), files: readdirSync(`/proc/${running.pid}/fd`).length });
  if (firings === 100_000) running.kill('SIGTERM');
}
const [early, late] = [samples.slice(20, 40), samples.slice(80, 100)].map((part) => ({
  memory: median(part.map(({ memory }) => memory)),
  // The fewest, as a sample may catch a journal entry that is open just then.
  files: Math.min(...part.map(({ files }) => files)),
}));
report(
  `${samples.length},000 firings`,
  `${early.memory.toFixed(0)} MB and ${early.files} descriptors around the 30,000th, ${late.memory.toFixed(0)} MB and ${late.files} around the 90,000th`,
  'flat, within 5%',
  late.memory <= early.memory * 1.05 && late.files <= early.files,
);
await t.end();
