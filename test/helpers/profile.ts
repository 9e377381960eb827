import { runProfile } from '../../src/core/faults/trigger.ts';
import { openStateFolder } from '../../src/healing/state-folder.ts';
import { Run } from '../../src/run/run.ts';
import { until } from './wait.ts';

/** Runs triggers in this process until `stop()` or the test's end. `events` grows as they go. */
export function startProfile(t, ...profile) {
  const run = new Run(openStateFolder(), 1);
  const events = [];
  run.subscribe((event) => events.push(event));
  const ended = run.execute((root) => runProfile(root, profile));
  const stop = () => {
    run.stop('test');
    return ended;
  };
  t.teardown(stop);
  const logged = (pattern) =>
    until(`it logs ${pattern}`, () => {
      if (run.failure) throw run.failure.error;
      return events.find(({ message = '' }) => pattern.test(message));
    });
  return { events, logged, stop };
}
