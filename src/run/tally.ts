import type { Outcome, RunEvent } from '../core/events.ts';

/** A week's run must not grow with its faults, so only the latest targets are named. */
const LABELS_KEPT = 5;
const NAMES_KEPT = 1000;
/** Measures that do not add up, of which the latest is kept. */
const LEVELS = ['available', 'bytes', 'load', 'percent'];

export interface Count {
  /** Those that took hold, or for a user's own function, returned. */
  run: number;
  skipped: number;
  failed: number;
}

export interface FaultCount extends Count {
  hit: string[];
  /** Totals of what its effects measured. */
  measures: Record<string, number>;
}

/** Counts a run's faults from its events. */
export class Tally {
  readonly faults = new Map<string, FaultCount>();
  readonly total: Count = { run: 0, skipped: 0, failed: 0 };
  /** Whether anything at all took hold, even if it failed later. */
  tookHold = false;
  readonly #open = new Map<string, { name: string; held: boolean }>();

  readonly add = (event: RunEvent): void => {
    const open = this.#open.get(event.path);
    if (event.type === 'start') this.#open.set(event.path, { name: event.name, held: false });
    else if (event.type === 'skip') this.total[event.failed ? 'failed' : 'skipped']++;
    else if (open && event.type === 'applied') {
      open.held = true;
      this.tookHold = true;
      const count = this.#countOf(open.name);
      count.hit = [...new Set([...count.hit, ...event.hits.map(({ label }) => label)])].slice(-LABELS_KEPT);
    } else if (open && event.type === 'reverted') {
      const { measures } = this.#countOf(open.name);
      for (const [name, value] of Object.entries(event.measures ?? {}))
        measures[name] = (LEVELS.includes(name) ? 0 : (measures[name] ?? 0)) + value;
    } else if (open && event.type === 'end') {
      this.#open.delete(event.path);
      if (!event.inner)
        this.#finish(open.name, event.outcome === 'interrupted' && open.held ? 'ok' : event.outcome);
    }
  };

  #finish(name: string, outcome: Outcome): void {
    if (outcome === 'interrupted') return;
    const column = outcome === 'ok' ? 'run' : outcome;
    this.tookHold ||= outcome === 'ok';
    this.total[column]++;
    this.#countOf(name)[column]++;
  }

  #countOf(name: string): FaultCount {
    const key = this.faults.has(name) || this.faults.size < NAMES_KEPT ? name : 'others';
    const count = this.faults.get(key) ?? { run: 0, skipped: 0, failed: 0, hit: [], measures: {} };
    this.faults.set(key, count);
    return count;
  }
}
