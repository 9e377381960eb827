import type * as z from 'zod';
import { poll } from '../src/core/clock.ts';
import { defineFault } from '../src/core/define.ts';
import { type Duration, duration } from '../src/core/duration.ts';
import type { Effect } from '../src/core/effect.ts';
import { options } from '../src/core/validate.ts';
import { findTargets, hitOf, labelsOf } from '../src/host/find.ts';
import { current, type Identity, identityOf, isAlive, sendSignal } from '../src/host/proc.ts';
import { type Targets, targetsSchema } from '../src/host/target.ts';

interface State {
  leaders: Identity[];
  members: Identity[];
}

interface Notes {
  /** An entry that never got this far may vanish without a revert, so nobody leaves the resuming to it. */
  holding: boolean;
}

const parameters = options({
  targets: targetsSchema,
  duration: duration.describe('how long they stay stopped'),
});

const effect: Effect<z.output<typeof parameters>, State, Notes> = {
  kind: 'pause',
  namespaces: ['pid'],

  async prepare({ targets, duration }, ctx) {
    const matches = await findTargets(targets, ctx);
    const members = matches.flatMap((match) => match.members).map(identityOf);
    for (const member of members) sendSignal(member, 0);
    // Resuming what somebody else stopped would not leave it as it was. Other pauses may begin and end
    // between a look at the process and one at the journal, so one look is not enough.
    let suspects = members;
    for (let looks = 0; looks < 5 && suspects.length > 0; looks++) {
      const stopped = suspects.filter(isStopped);
      const ours = heldBy(stopped.length > 0 ? ctx.others() : []);
      suspects = stopped.filter((member) => !ours.has(keyOf(member)));
    }
    const [foreign] = suspects;
    if (foreign)
      throw new Error(
        `pid ${foreign.pid} is already stopped, and not by gremlins. Resume it with: kill -CONT ${foreign.pid}`,
      );
    return {
      state: { leaders: matches.map(({ leader }) => identityOf(leader)), members },
      summary: `pause ${labelsOf(matches)}`,
      hits: matches.map(hitOf),
      duration,
    };
  },

  apply({ members }, ctx) {
    ctx.note({ holding: true });
    for (const member of members) sendSignal(member, 'SIGSTOP');
  },

  async verify({ leaders, members }, ctx) {
    const running = (): Identity | undefined =>
      members.find((member) => isAlive(member) && !isStopped(member));
    // A signal takes microseconds to land, and a timer a millisecond, so look a few times first.
    for (let tries = 0; tries < 20 && running(); tries++);
    if (!(await poll(() => !running(), 10, ctx.signal))) {
      throw new Error(
        `pid ${running()?.pid} did not stop. It may be stuck in the kernel, or under a debugger`,
      );
    }
    const gone = leaders.find((leader) => !isAlive(leader));
    if (gone) throw new Error(`pid ${gone.pid} exited before it was paused`);
  },

  // A pause ends with its last holder, and there is no lock, since a holder may itself be stopped. So each
  // holder first says that it has let go, and looks again after resuming, for one that has come meanwhile.
  revert({ members }, ctx) {
    if (ctx.notes.holding === undefined) return undefined;
    for (const member of members) sendSignal(member, 0);
    ctx.note({ holding: false });
    const sent = new Map<Identity, NodeJS.Signals>();
    for (let changed = true; changed; ) {
      changed = false;
      const held = heldBy(ctx.others().filter(({ notes }) => notes.holding));
      for (const member of members.toReversed()) {
        const wanted = held.has(keyOf(member)) ? 'SIGSTOP' : 'SIGCONT';
        if (wanted === (sent.get(member) ?? 'SIGSTOP')) continue;
        sendSignal(member, wanted);
        sent.set(member, wanted);
        changed = true;
      }
    }
    return undefined;
  },
};

export const pauseDaemons = defineFault({
  name: 'pauseDaemons',
  summary: 'Stop the processes with SIGSTOP, then resume them with SIGCONT.',
  parameters,
  positional: (targets: Targets, duration: Duration) => ({ targets, duration }),
  effect,
});

function isStopped(identity: Identity): boolean {
  return current(identity)?.state === 'T';
}

function heldBy(pauses: { state: State }[]): Set<string> {
  return new Set(pauses.flatMap(({ state }) => state.members.map(keyOf)));
}

function keyOf({ pid, start }: Identity): string {
  return `${pid} ${start}`;
}
