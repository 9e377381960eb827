import { setTimeout } from 'node:timers/promises';
import { gremlins } from '../helpers/gremlins.ts';
import { until } from '../helpers/wait.ts';

export const FAULTS = [
  'kill_short',
  'kill_long',
  'restart',
  'pause_short',
  'pause_long',
  'drop_inbound_packets',
];

/** Runs each of a profile's faults, cut short after `seconds`, and checks the server before and after. */
export async function exercise(t, profile, { isServing, optionsFor = () => ({}), seconds = 0 }) {
  await until('it serves', () => isServing(0, 5));
  t.notMatch(
    (await gremlins(['-p', profile, '--for', '300ms'], optionsFor(0))).stderr,
    /warning: (?!no verdict)/,
  );
  for (const [index, name] of FAULTS.entries()) {
    const running = gremlins(
      ['-m', `gremlins.profiles.${profile}`, '-f', `${profile}.${name}`],
      optionsFor(index),
    );
    await running.logged(new RegExp(`${name}: `));
    if (!/restart|short/.test(name)) t.notOk(await isServing(index, 0.3), `${name} takes it out`);
    await Promise.race([running, setTimeout(seconds * 1000, undefined, { ref: false })]);
    running.kill('SIGINT');
    t.match(await running, { stdout: /^faults: 1 run, 0 skipped, 0 failed/ });
    t.ok(await until('it serves again', () => isServing(index, 5)), `it serves after ${name}`);
  }
}
