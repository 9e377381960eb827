import { aborted } from '../../core/clock.ts';
import type { Context, Fault } from '../../core/context.ts';
import { during } from '../../core/faults/during.ts';
import { makeFault } from '../../core/faults/fault.ts';
import { runEpilogue } from '../../core/faults/trigger.ts';
import type { Scope } from '../../core/scope.ts';
import { probe } from '../../run/health/monitor.ts';
import { awaitRecovery } from '../../run/health/when-healthy.ts';
import type { ReplayPlan } from './plan.ts';
import { replay, type Step } from './steps.ts';

/** Repeats a run: its proxies, and then its faults, under the command or beside the health check that failed it. */
export async function runPlan(
  root: Scope,
  plan: ReplayPlan,
  command?: (ctx: Context) => unknown,
): Promise<void> {
  const { recording, schedule, health } = plan;

  for (const { path, open } of plan.proxies) {
    await new Promise<void>((resolve, reject) => {
      const serve = (scope: Scope): Promise<void> =>
        open(scope)
          .then(() => resolve())
          .then(() => aborted(scope.signal));
      root.enter('proxy', serve, { path, shielded: true }).catch(reject);
    });
  }
  if (command) {
    await (schedule.steps.length > 0
      ? root.run(during(underCommand(plan), command))
      : root.enter('command', command));
    return;
  }
  await root.enter(
    'replay',
    async (scope) => {
      const period = health?.period;
      if (health && period !== undefined)
        scope.background(scope.enter('probe', (inner) => probe(inner, { ...health, period })));
      await replay(scope, recording, schedule);
    },
    { path: '' },
  );
  if (health && health.period === undefined) await awaitRecovery(root, health);
  await runEpilogue(root.runtime, true);
}

/** The faults as a fault, which has taken hold once those that began together have. The command ends them. */
function underCommand({ recording, schedule: { steps } }: ReplayPlan): Fault {
  const firstHold = steps.reduce(
    (first, { recorded, at }) => Math.min(first, recorded.heldAt ?? at),
    Infinity,
  );
  const lastStart = (steps.at(-1) as Step).at;
  const held = steps.map((step) => (step.end >= lastStart ? { ...step, cut: false } : step));
  const waiting = new Set(held.filter(({ at }) => at <= firstHold));
  const lasting = held.every(({ recorded }) => recorded.permanent);
  return makeFault({
    name: 'replay',
    body: ({ scope }: Context) =>
      replay(scope, recording, { steps: held, length: 0 }, (step) => {
        if (waiting.delete(step) && waiting.size === 0) scope.tookHold(lasting);
      }),
  });
}
