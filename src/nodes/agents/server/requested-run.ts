import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { API_LIMITS, type RequestEvent, type RunView } from '../protocol.ts';

/** Seconds that a leased run has left when its reader hangs up, as a killed conductor's kernel does for it. */
const AFTER_HANG_UP = 1;

/** One fault that a request started: its state, its events, and the lease on which it lives. */
export class RequestedRun {
  readonly id = randomUUID();
  readonly fault: string;
  state: RunView['state'] = 'starting';
  error: string | undefined;
  /** It failed on the request's own parameters. */
  wasMisasked = false;
  /** Somebody follows it who has not yet learnt how it ended. */
  isAwaited: boolean;
  readonly #startedAt = new Date().toISOString();
  #endedAt: string | undefined;
  readonly #controller = new AbortController();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #lease: number | undefined;
  #lapse: NodeJS.Timeout | undefined;
  #events: RequestEvent[] = [];
  #count = 0;

  constructor(fault: string, lease: number | undefined) {
    this.fault = fault;
    this.#lease = lease;
    this.isAwaited = lease !== undefined;
    this.renew();
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get hasEnded(): boolean {
    return this.#endedAt !== undefined;
  }

  get eventCount(): number {
    return this.#count;
  }

  add(event: RequestEvent): void {
    if (event.type === 'held') this.state = 'holding';
    if (this.#events.push(event) > API_LIMITS.events) this.#events.shift();
    this.#count++;
    this.#changed();
  }

  cancel(reason: string): void {
    if (!this.signal.aborted) this.#controller.abort(reason);
  }

  /** Gives a leased run its whole lease again. Returns what to call if this reader hangs up unanswered. */
  renew(): () => void {
    this.#lapseIn(Infinity);
    const own = this.#lapse;
    // A reader that has been replaced by a later one says nothing about the caller.
    return () => this.#lapse === own && this.#lapseIn(AFTER_HANG_UP);
  }

  end(state: RunView['state'], error?: string): void {
    clearTimeout(this.#lapse);
    this.state = state;
    this.error = error;
    this.#endedAt = new Date().toISOString();
    this.#changed();
  }

  forgetEvents(): void {
    this.#events = [];
  }

  /** Returns when the condition holds, the run has ended, or the signal aborts. */
  async until(condition: () => boolean, signal?: AbortSignal): Promise<void> {
    while (!condition() && !this.hasEnded && !signal?.aborted)
      await once(this.#changes, 'change', { signal }).catch(() => {});
  }

  summary(): Omit<RunView, 'events' | 'next'> {
    const { id, fault, state, error } = this;
    return { id, fault, state, error, startedAt: this.#startedAt, endedAt: this.#endedAt };
  }

  view(after = 0): RunView {
    if (this.hasEnded) this.isAwaited = false;
    const dropped = this.#count - this.#events.length;
    return { ...this.summary(), events: this.#events.slice(Math.max(0, after - dropped)), next: this.#count };
  }

  #lapseIn(seconds: number): void {
    if (this.#lease === undefined || this.hasEnded) return;
    clearTimeout(this.#lapse);
    const lapse = (): void => {
      this.isAwaited = false;
      this.cancel('its caller stopped renewing the lease');
    };
    this.#lapse = setTimeout(lapse, Math.min(seconds, this.#lease) * 1000);
  }

  /** Deferred, so that an undo and the end that follows it reach the caller in one answer. */
  #changed(): void {
    setImmediate(() => this.#changes.emit('change'));
  }
}
