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
  /** Why it last failed. */
  error?: string;
  /** Totals of what its effects measured. */
  measures: Record<string, number>;
}

/** Counts a run's faults from its events. */
export class Tally {
  readonly faults = new Map<string, FaultCount>();
  readonly total: Count = { run: 0, skipped: 0, failed: 0 };
  /** Whether anything at all took hold, even if it failed later. */
  tookHold = false;
  /** The same, or a user's own function has begun, of which that cannot be told. */
  began = false;
  /** Whether a command or a check has run. */
  tested = false;
  firstFailure: string | undefined;
  /** The first reason for which the run cannot pass, though nothing failed. */
  doubt: string | undefined;
  readonly #open = new Map<string, { name: string; held: boolean }>();
  #idleRules = 0;
  #effects = 0;

  /** Whether all that took hold were rules of a proxy or a gRPC server, and none of them hit anything. */
  get onlyIdleRules(): boolean {
    return this.#idleRules > 0 && this.#idleRules === this.#effects;
  }

  readonly add = (event: RunEvent): void => {
    const open = this.#open.get(event.path);
    if (event.type === 'start') {
      this.#open.set(event.path, { name: event.name, held: false });
      this.began ||= event.builtin === undefined;
    } else if (event.type === 'skip') {
      this.total[event.failed ? 'failed' : 'skipped']++;
      if (event.failed) this.firstFailure ??= event.reason;
    } else if (event.type === 'inconclusive') this.doubt ??= event.reason;
    else if (event.type === 'command' || event.type === 'check') this.tested = true;
    else if (open && event.type === 'applied') {
      this.#effects++;
      this.began = true;
      open.held = true;
      this.tookHold = true;
      const count = this.#countOf(open.name);
      count.hit = [...new Set([...count.hit, ...event.hits.map(({ label }) => label)])].slice(-LABELS_KEPT);
    } else if (open && event.type === 'reverted') {
      const isRule = event.effect === 'proxy-rule' || event.effect === 'grpc';
      if (isRule && event.measures && !Object.values(event.measures).some(Boolean)) this.#idleRules++;
      const { measures } = this.#countOf(open.name);
      for (const [name, value] of Object.entries(event.measures ?? {}))
        measures[name] = (LEVELS.includes(name) ? 0 : (measures[name] ?? 0)) + value;
    } else if (open && event.type === 'end') {
      this.#open.delete(event.path);
      if (!event.inner)
        this.#finish(
          open.name,
          event.outcome === 'interrupted' && open.held ? 'ok' : event.outcome,
          event.error,
        );
    }
  };

  #finish(name: string, outcome: Outcome, error = 'it could not be undone'): void {
    if (outcome === 'interrupted') return;
    const column = outcome === 'ok' ? 'run' : outcome;
    this.tookHold ||= outcome === 'ok';
    this.began ||= outcome === 'ok';
    this.total[column]++;
    if (outcome === 'failed') {
      this.firstFailure ??= `${name}: ${error}`;
      this.#countOf(name).error = error;
    }
    this.#countOf(name)[column]++;
  }

  #countOf(name: string): FaultCount {
    return entryOf(this.faults, name, { run: 0, skipped: 0, failed: 0, hit: [], measures: {} });
  }
}

/** Such as `3 run, 1 failed`. */
export function describeCount(count: Count, withZeros = false): string {
  const columns = (['run', 'skipped', 'failed'] as const).filter((column) => withZeros || count[column] > 0);
  return columns.map((column) => `${count[column]} ${column}`).join(', ');
}

/** Past so many names, all further ones share an entry. */
export function entryOf<Entry>(entries: Map<string, Entry>, name: string, empty: Entry): Entry {
  const key = entries.has(name) || entries.size < NAMES_KEPT ? name : 'others';
  if (!entries.has(key)) entries.set(key, empty);
  return entries.get(key) as Entry;
}
