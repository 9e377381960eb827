// What it costs to hold a fault and keep inspecting it, with the tools that gremlins runs for that.
import { setTimeout } from 'node:timers/promises';
import { fault, hold } from '../helpers/gremlins.ts';
import { addressOf, enterLab } from '../helpers/lab.ts';
import { procFile, startServer } from '../helpers/processes.ts';
import { enterOwnCgroups, smallDisk } from '../helpers/resources.ts';
import { report, teardowns } from './measure.ts';

enterLab(1);
enterOwnCgroups();
const t = teardowns();
const SECONDS = 30;
const duration = 600;
const targets = async () => [(await startServer(t)).target];
const faults = [
  fault('pauseDaemons', await targets(), duration),
  fault('killDaemons', await targets(), 'SIGKILL', duration),
  fault('throttleCpu', { targets: await targets(), percent: 50, duration }),
  fault('freezeDisk', { path: await smallDisk(t), duration }),
  fault('cutPeers', { peers: [addressOf(1), addressOf(1, 6)], duration }),
  fault('losePackets', { peers: addressOf(1), percent: 10, duration }),
  fault('isolateDaemons', { targets: await targets(), duration }),
];
const pids = [];
for (const values of faults) pids.push((await hold(t, values)).running.pid);

/** Its own user and system time, and that of the children that it has waited for. */
const seconds = (pid) =>
  procFile(pid, 'stat')
    .split(' ')
    .slice(13, 17)
    .reduce((sum, ticks) => sum + ticks / 100, 0);
await setTimeout(20_000);
const before = pids.map(seconds);
await setTimeout(SECONDS * 1000);
for (const [index, pid] of pids.entries()) {
  const percent = (100 * (seconds(pid) - before[index])) / SECONDS;
  report(faults[index][1].match(/\.(\w+)/)[1], `${percent.toFixed(2)}% of a core`, '1%', percent < 1);
}
await t.end();
