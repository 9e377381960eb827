import { Counter, Gauge, Registry } from 'prom-client';
import type { RunEvent } from '../../../core/events.ts';
import { isHalted, lastFault } from '../../../healing/control.ts';
import { effectsInForce } from '../../../healing/status.ts';

export interface Metrics {
  registry: Registry;
  add(event: RunEvent): void;
  answered(status: number): void;
}

/** The counters are this daemon's. The gauges are read from the state folder, and so cover every run on the host. */
export function makeMetrics(folder: string): Metrics {
  const registry = new Registry();
  const counter = (name: string, help: string, ...labelNames: string[]): Counter =>
    new Counter({ name: `gremlins_${name}_total`, help, labelNames, registers: [registry] });
  const gauge = (name: string, help: string, read: () => number): Gauge =>
    new Gauge({
      name: `gremlins_${name}`,
      help,
      registers: [registry],
      collect() {
        this.set(read());
      },
    });

  const faults = counter('faults', 'Faults that have ended, under any trigger.', 'fault', 'outcome');
  const applied = counter('effects_applied', 'Changes to the machine that took hold.', 'effect');
  const skips = counter('skips', 'Times that a trigger let an occasion pass.');
  const undoFailures = counter('undo_failures', 'Changes that could not be taken back.');
  const requests = counter('http_requests', 'Requests that were answered.', 'status');
  gauge('effects_in_force', 'Changes in force on this host.', () => effectsInForce(folder).length);
  gauge('effects_orphaned', 'Changes in force whose owner is dead or overdue.', () => {
    return effectsInForce(folder).filter(({ orphaned }) => orphaned).length;
  });
  gauge('halted', 'Whether injection is halted on this host.', () => Number(isHalted(folder)));
  gauge('last_fault_timestamp_seconds', 'When a fault last took hold on this host, or 0.', () => {
    return Date.parse(lastFault(folder)?.at ?? '') / 1000 || 0;
  });

  return {
    registry,
    add(event) {
      if (event.type === 'end' && !event.inner) faults.inc({ fault: event.name, outcome: event.outcome });
      else if (event.type === 'applied') applied.inc({ effect: event.effect });
      else if (event.type === 'skip') skips.inc();
      else if (event.type === 'undo-failed') undoFailures.inc();
    },
    answered: (status) => requests.inc({ status }),
  };
}
