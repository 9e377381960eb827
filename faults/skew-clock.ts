import { poll, systemClock } from '../src/core/clock.ts';
import { type Duration, duration, formatDuration } from '../src/core/duration.ts';
import { defineFault } from '../src/core/faults/define.ts';
import type { EffectContext, Plan } from '../src/core/faults/effect.ts';
import { options, parsed } from '../src/core/validate.ts';
import { requireTool, runTool } from '../src/host/commands/tools.ts';
import { holdDown, release, serviceOwning } from '../src/host/daemons/units.ts';
import { current, type Identity, identityOf, listProcesses, sendSignal } from '../src/host/proc.ts';
import { ProcessTable } from '../src/host/processes/find.ts';
import { hasCapability, isContained, refuseInContainer } from '../src/host/self.ts';
import { showUnit, startUnit, unitsOf } from '../src/host/systemd.ts';

interface State {
  offset: number;
  /** What keeps the time: units, which are stopped, and other processes, which are paused. */
  units: string[];
  daemons: Identity[];
}

interface Notes {
  begun: boolean;
  /** The wall clock less the monotonic one, which no step moves. It gives the right time at any later moment. */
  epoch: number;
}

type Context = EffectContext<State, Notes>;

/** As the kernel cuts their names. */
const TIMEKEEPERS = ['chronyd', 'ntpd', 'openntpd', 'ntp-daemon', 'systemd-timesyn', 'phc2sys', 'timed'];
/** In seconds. */
const TOLERANCE = 0.003;
const LATEST = Date.UTC(2200, 0) / 1000;

const SMALLEST = 0.01;

const offset = parsed<Duration, number>("a time from 10ms to 365d, such as '+5m' or '-250ms'", (value) => {
  const text = typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';
  const { data: seconds = 0 } = duration.safeParse(text.replace(/^[+-]/, ''));
  if (seconds < SMALLEST) return undefined;
  return text.startsWith('-') ? -seconds : seconds;
});

/** Steps the host's clock for a time. @example faults.skewClock({ offset: '+5m', duration: 30 }) */
export const skewClock = defineFault({
  name: 'skewClock',
  summary: "Step the host's clock and hold time synchronisation off, then restore both.",
  parameters: options({
    offset: offset.describe("ahead, as in '+5m', or back, as in '-250ms'"),
    duration: duration.describe('how long it lasts'),
  }),
  // A reboot takes the time from the hardware clock, which a step does not touch.
  needs: [{ name: 'skew the clock', look: requireOwnClock }],
  effect: { kind: 'skew-clock', namespaces: ['pid'], prepare, apply, verify, watch, revert },
});

async function prepare({ offset, duration }: { offset: number; duration: number }): Promise<Plan<State>> {
  requireOwnClock();
  const then = Date.now() / 1000 + offset;
  if (then < 86_400 * 365 || then > LATEST)
    throw new Error('the clock can only be set between 1971 and 2200');
  const found = listProcesses().filter(({ comm, pid }) => TIMEKEEPERS.includes(comm) && !isContained(pid));
  const table = new ProcessTable();
  const services = await Promise.all(found.map((leader) => serviceOwning({ leader }, table)));
  const units = [...new Set(services.flatMap((service) => service?.unit ?? []))];
  const daemons = found.filter(
    ({ pid, state }) => state !== 'T' && !unitsOf(pid).some((unit) => units.includes(unit)),
  );
  return {
    state: { offset, units, daemons: daemons.map(identityOf) },
    summary: `set the clock ${formatDuration(Math.abs(offset))} ${offset > 0 ? 'ahead' : 'back'}`,
    hits: [{ label: 'the clock' }],
    details: [
      ...units.map((unit) => `stop ${unit} meanwhile`),
      ...daemons.map(({ comm, pid }) => `pause ${comm} (pid ${pid}) meanwhile`),
    ],
    duration,
    exclusive: ['the clock'],
  };
}

function requireOwnClock(): string {
  refuseInContainer('the clock');
  if (!hasCapability('CAP_SYS_TIME'))
    throw new Error('setting the clock needs root (CAP_SYS_TIME). Run gremlins with sudo');
  requireTool('date');
  return "it is this host's own";
}

async function apply({ offset, units, daemons }: State, ctx: Context): Promise<void> {
  ctx.note({ begun: true });
  for (const unit of units) {
    await holdDown({ unit }, ctx.id, true);
    await runTool(['systemctl', 'stop', '--', unit], { effect: ctx.id });
  }
  for (const daemon of daemons) sendSignal(daemon, 'SIGSTOP');
  await poll(() => daemons.every((daemon) => (current(daemon)?.state ?? 'T') === 'T'), 10, ctx.signal);
  ctx.note({ epoch: epoch() });
  await step(offset, ctx);
}

function verify({ offset }: State, ctx: Context): void {
  const found = errorOf(ctx);
  if (Math.abs(found - offset) > Math.min(1, Math.abs(offset) / 2))
    throw new Error(
      `the clock is off by ${found.toFixed(3)} s, not ${offset} s. Does a hypervisor's agent set it?`,
    );
}

async function watch(state: State, ctx: Context): Promise<void> {
  for (;;) {
    await systemClock.sleep(1, ctx.signal);
    verify(state, ctx);
  }
}

async function revert({ units, daemons }: State, ctx: Context): Promise<undefined> {
  if (!ctx.notes.begun) return;
  // By what is wrong now, not by the offset: that is safe twice, and when another has set the clock meanwhile.
  for (let tries = 0, lag = 0; tries < 5 && Math.abs(errorOf(ctx)) > TOLERANCE; tries++) {
    await step(lag - errorOf(ctx), ctx);
    // A step loses the time between reading the clock and setting it, which would add up over many faults.
    lag = Math.max(0, lag - errorOf(ctx));
  }
  if (Math.abs(errorOf(ctx)) > 1) throw new Error(`the clock is still off by ${errorOf(ctx).toFixed(3)} s`);
  for (const daemon of daemons) sendSignal(daemon, 'SIGCONT');
  for (const unit of units) {
    await release({ unit }, ctx.id);
    await startUnit({ unit });
    // Not until it is active: during a shutdown, or in gremlins' own ExecStopPost, its job may have to wait.
    if ((await showUnit({ unit })).state === 'failed') throw new Error(`${unit} did not start again`);
  }
}

/** `date` adds to the time that it reads itself, so its own start-up does not count. */
async function step(seconds: number, { id }: Context): Promise<void> {
  await runTool(['date', '--utc', '--set', `${seconds.toFixed(6)} seconds`], { effect: id });
}

function errorOf({ notes }: Context): number {
  return notes.epoch === undefined ? 0 : epoch() - notes.epoch;
}

function epoch(): number {
  return Date.now() / 1000 - systemClock.now();
}
