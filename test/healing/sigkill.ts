import { randomStream } from '../../src/core/random.ts';
import { crash, STEPS } from '../helpers/crash.ts';
import { journalFiles } from '../helpers/gremlins.ts';
import { firewallRules } from '../helpers/network.ts';
import { isRunning, startServer } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

/** Kills `count` runs at seeded points, with nobody running `heal`. Returns the seconds that each took to mend. */
export async function killRuns(t, count) {
  const { target, pids, listens } = await startServer(t, { flags: ['--slow-exit=30'] });
  const faults = {
    pauseDaemons: (duration) => ({ targets: [target], duration }),
    killDaemons: (restartAfter) => ({ targets: [target], signal: 'SIGKILL', restartAfter }),
    restartDaemons: () => ({ targets: [target] }),
    dropPacketsToDaemons: (duration) => ({ targets: [target], duration }),
    failNetwork: (duration) => ({ bastion: null, duration, restartDaemons: [target] }),
  };
  const times = [];
  for (let index = 0; times.length < count; index++) {
    const random = randomStream(2027, `kill/${index}`);
    const name = Object.keys(faults)[index % 5];
    const step = random.pick(STEPS);
    const delay = random.pick([0, random.integer(1, 10), random.integer(10, 100)]);
    // A run that had ended before its kill does not count.
    if (!(await crash(name, faults[name](step.endsWith('revert') ? 0.05 : 600), step, delay))) continue;
    const killedAt = performance.now();
    const what = `${name}, killed ${delay} ms ${step.replace('before', 'into').replace('-', ' ')}`;
    // The entry goes only once a restarted daemon listens, which is later than its launch.
    let mendedAt;
    await until(`${what} is healed`, async () => {
      const over = journalFiles().length === 0;
      const mended = pids().some(isRunning) && (await firewallRules()).length === 0;
      mendedAt = mended ? (mendedAt ?? performance.now()) : undefined;
      return over;
    });
    t.same(
      { rules: await firewallRules(), running: pids().map(isRunning), listens: listens() },
      { rules: [], running: [true], listens: true },
      what,
    );
    times.push((mendedAt - killedAt) / 1000);
  }
  return times;
}
