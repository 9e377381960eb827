import type { RunEvent } from '../core/events.ts';

/** Each time that this many of one sort have been kept, half as many are from then on. */
const KEPT_PER_HALVING = 5000;
const MOST_SORTS = 1000;

interface Sort {
  kept: number;
  /** Whether a probe passes. A change is always kept. */
  state?: boolean;
  /** The one that stands for those since the last that was kept: the slowest try, or else the latest. */
  waiting?: RunEvent;
  count: number;
}

/** Keeps a trace's hits, tries and chatter to the logarithm of their number. All else passes as it is. */
export class Thinner {
  readonly #sorts = new Map<string, Sort>();

  /** The events to write now. */
  take(event: RunEvent): RunEvent[] {
    const key = sortOf(event);
    if (key === undefined || (this.#sorts.size >= MOST_SORTS && !this.#sorts.has(key))) return [event];
    const sort = this.#sorts.get(key) ?? { kept: 0, count: 0 };
    this.#sorts.set(key, sort);
    if (event.type === 'probe' && event.ok !== sort.state) {
      sort.state = event.ok;
      return [...release(sort), event];
    }
    if (!(latencyOf(sort.waiting) > latencyOf(event))) sort.waiting = event;
    return ++sort.count >= 2 ** Math.floor(sort.kept / KEPT_PER_HALVING) ? release(sort) : [];
  }

  /** Those that still wait. */
  rest(): RunEvent[] {
    return [...this.#sorts.values()].flatMap(release);
  }
}

function sortOf(event: RunEvent): string | undefined {
  if (event.type === 'probe') return `probe ${event.probe}`;
  if (event.type === 'log') return `log ${event.level}`;
  return event.type === 'message-fault' || (event.type === 'skip' && !event.failed) ? event.type : undefined;
}

function latencyOf(event: RunEvent | undefined): number {
  return event?.type === 'probe' ? event.latency : 0;
}

function release(sort: Sort): RunEvent[] {
  const { waiting, count } = sort;
  if (!waiting) return [];
  Object.assign(sort, { kept: sort.kept + 1, waiting: undefined, count: 0 });
  return [count > 1 ? { ...waiting, omitted: count - 1 } : waiting];
}
