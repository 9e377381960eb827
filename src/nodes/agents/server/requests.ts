import type { ControlPath, Fault } from '../../../core/context.ts';
import { InputError, isAbort, messageOf, SkipError } from '../../../core/errors.ts';
import type { RunEvent } from '../../../core/events.ts';
import { missedBy } from '../../../core/faults/trigger.ts';
import { isTraced, type Scope } from '../../../core/scope.ts';
import { API_LIMITS, ApiError } from '../protocol.ts';
import { RequestedRun } from './requested-run.ts';

export interface Order {
  name: string;
  fault: Fault;
  /** A fault with no parameters runs once at a time, as under any other trigger. */
  parameters?: object;
  caller: string;
  spare: ControlPath[];
  lease?: number;
  seed?: number;
  /** `request` tells a retry from another request under the same key. */
  idempotency?: { key: string; request: string };
}

/** Ended runs that keep their events. Older ones keep only their outcome. */
const DETAILED = 200;

/** The faults that requests have started in one web trigger. */
export class Requests {
  readonly #scope: Scope;
  readonly #byId = new Map<string, RequestedRun>();
  readonly #byKey = new Map<string, { run: RequestedRun; request: string }>();
  /** By the path of the scope that each runs in. */
  readonly #running = new Map<string, { run: RequestedRun; fault: Fault }>();
  readonly #ended: { run: RequestedRun; key?: string }[] = [];
  #started = 0;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  get running(): RequestedRun[] {
    return [...this.#running.values()].map(({ run }) => run);
  }

  /** Whether a conductor has yet to learn how one of the latest runs ended. */
  get areAwaited(): boolean {
    return this.#ended.slice(-API_LIMITS.running).some(({ run }) => run.isAwaited);
  }

  /** Hands an event to the run that it happened in. */
  readonly route = (event: RunEvent): void => {
    const end = event.path.indexOf('/', this.#scope.path.length + 1);
    this.#running.get(end < 0 ? event.path : event.path.slice(0, end))?.run.add(event);
  };

  find(id: string): RequestedRun {
    const run = this.#byId.get(id);
    if (run) return run;
    throw new ApiError(404, 'there is no run with that id. It is long over, or gremlins was restarted here');
  }

  start(order: Order): RequestedRun {
    const { idempotency } = order;
    const earlier = idempotency && this.#byKey.get(idempotency.key);
    if (earlier && earlier.request === idempotency.request) return earlier.run;
    if (earlier) throw new ApiError(422, 'that Idempotency-Key was used for a different request');
    this.#admit(order);

    const run = new RequestedRun(order.name, order.lease);
    this.#byId.set(run.id, run);
    if (idempotency) this.#byKey.set(idempotency.key, { run, request: idempotency.request });
    void this.#perform(run, order);
    return run;
  }

  /** Resolves when all are undone. */
  async cancelAll(reason: string): Promise<void> {
    const { running } = this;
    for (const run of running) run.cancel(reason);
    await Promise.all(running.map((run) => run.until(() => false)));
  }

  #admit({ name, fault, parameters }: Order): void {
    const skip = (status: number, reason: string, details?: object): ApiError => {
      this.#scope.record({ type: 'skip', reason });
      return new ApiError(status, reason, details);
    };
    if (this.#scope.signal.aborted) throw new ApiError(503, 'gremlins is stopping on this host');
    const rival = !parameters && [...this.#running.values()].find((other) => other.fault === fault);
    if (rival) throw skip(409, `${name} is still running`, { id: rival.run.id });
    if (this.#running.size >= API_LIMITS.running)
      throw skip(429, `${API_LIMITS.running} requested faults are running, which is the limit`);
  }

  async #perform(run: RequestedRun, order: Order): Promise<void> {
    const { name, fault, parameters, caller, spare, seed, idempotency } = order;
    const path = `${this.#scope.path}/request#${++this.#started}`;
    this.#running.set(path, { run, fault });
    const stream = seed === undefined ? undefined : { seed, path: '' };
    const onHold = (lasting: boolean): void => run.add({ type: 'held', lasting });
    const body = async (scope: Scope): Promise<void> => {
      scope.log.info(`${caller} asked for ${name}`);
      await scope.run(fault, { stream }).catch((error: unknown) => {
        if (isAbort(error)) scope.log.info(`${name} was ended early: ${whyEnded(run)}`);
        else if (!isTraced(error)) scope.record(missedBy(error));
        throw error;
      });
    };
    try {
      await this.#scope.enter('request', body, { path, signal: run.signal, spare, onHold });
      run.end('ok');
    } catch (error) {
      run.wasMisasked = parameters !== undefined && error instanceof InputError;
      if (isAbort(error)) run.end('interrupted', whyEnded(run));
      else run.end(error instanceof SkipError ? 'skipped' : 'failed', messageOf(error));
    }
    this.#running.delete(path);
    this.#remember(run, idempotency?.key);
  }

  #remember(run: RequestedRun, key: string | undefined): void {
    this.#ended.push({ run, key });
    this.#ended.at(-1 - DETAILED)?.run.forgetEvents();
    const oldest = this.#ended.length > API_LIMITS.remembered && this.#ended.shift();
    if (!oldest) return;
    this.#byId.delete(oldest.run.id);
    if (oldest.key !== undefined) this.#byKey.delete(oldest.key);
  }
}

function whyEnded({ signal }: RequestedRun): string {
  return signal.aborted ? signal.reason : 'gremlins is stopping on this host';
}
