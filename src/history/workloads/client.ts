import { formatDuration } from '../../core/duration.ts';
import { codeOf, messageOf } from '../../core/errors.ts';
import { redact } from '../../core/redact.ts';
import { crashHandler, withTimeout } from '../../run/containment.ts';
import type { Operation } from '../operation.ts';
import type { Call } from './model.ts';
import type { Member, Settings } from './options.ts';
import type { Recorder } from './recorder.ts';

export type Completion = Pick<Operation, 'type' | 'value' | 'error'> & { wasRejected?: boolean };

export class Rejection extends Error {}

const LONGEST_ERROR = 200;
/** Opening may take several round trips. */
const LEAST_OPEN_TIMEOUT = 5;

/**
 * To throw where an operation surely did not happen, as when a replica refuses a write.
 * @example workloads.rejected('not the primary')
 */
export function rejected(reason: unknown = 'rejected'): Error {
  return new Rejection(messageOf(reason));
}

/** The user's client of one node, which does one thing at a time and is opened anew after any doubt. */
export class Client {
  readonly #settings: Settings;
  readonly #node: Member;
  readonly #nodes: readonly Member[];
  readonly #recorder: Recorder;
  #process: number;
  #open: { client: unknown } | undefined;

  constructor(settings: Settings, node: Member, nodes: readonly Member[], recorder: Recorder) {
    this.#settings = settings;
    this.#node = node;
    this.#nodes = nodes;
    this.#recorder = recorder;
    this.#process = recorder.newProcess();
  }

  /** Makes the call, and puts it in the history. */
  async perform(call: Call, timeout: number, final?: true): Promise<Completion> {
    const { f, key, value } = call;
    const record = (type: Operation['type'], more?: Pick<Operation, 'value' | 'error'>): void =>
      this.#recorder.add({
        process: this.#process,
        type,
        f,
        key,
        value,
        node: this.#node.name,
        final,
        ...more,
      });
    const completion = await this.ask(call, timeout, () => record('invoke'));
    const { type, error } = completion;
    record(type, type === 'ok' ? { value: completion.value } : { error });
    if (type === 'info') this.#process = this.#recorder.newProcess();
    return completion;
  }

  /** Makes the call, and records nothing. Throws only if the user's function returns the wrong form. */
  async ask(call: Call, timeout: number, onInvoke: () => void = () => {}): Promise<Completion> {
    let open: { client: unknown };
    try {
      open = this.#open ?? (await this.#connect(Math.max(timeout, LEAST_OPEN_TIMEOUT)));
    } catch (error) {
      onInvoke();
      return { type: 'fail', error: `could not open a client: ${describe(error)}` };
    }
    onInvoke();
    let answer: unknown;
    try {
      answer = await this.#contained(
        () => open,
        timeout,
        () => call.send(open.client),
      );
    } catch (error) {
      if (error instanceof Rejection) return { type: 'fail', error: describe(error), wasRejected: true };
      void this.close();
      return { type: 'info', error: describe(error) };
    }
    try {
      return { type: 'ok', value: call.take ? call.take(answer) : call.value };
    } catch (error) {
      if (error instanceof Rejection) return { type: 'fail', error: error.message, wasRejected: true };
      throw error;
    }
  }

  async close(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    if (open) await this.#dispose(open.client);
  }

  async #connect(timeout: number): Promise<{ client: unknown }> {
    let open: { client: unknown } | undefined;
    let isWanted = true;
    const opening = async (): Promise<void> => {
      open = { client: await this.#settings.open(this.#node, this.#nodes) };
      if (isWanted) this.#open = open;
      else await this.#dispose(open.client);
    };
    await this.#contained(() => open, timeout, opening).finally(() => {
      isWanted = false;
    });
    return open as { client: unknown };
  }

  #dispose(client: unknown): Promise<unknown> {
    const { close, timeout } = this.#settings;
    return this.#contained(
      () => undefined,
      timeout,
      () => close?.(client),
    ).catch(() => {});
  }

  /** What a client's library throws later and to nobody, such as an `error` event, costs only that client. */
  #contained(owner: () => unknown, timeout: number, work: () => unknown): Promise<unknown> {
    const onCrash = (): void => {
      if (owner() === this.#open) void this.close();
    };
    return withTimeout(timeout, `no answer in ${formatDuration(timeout)}`, () =>
      crashHandler.run(onCrash, work),
    );
  }
}

function describe(error: unknown): string {
  return redact(messageOf(error) || codeOf(error) || 'failed').slice(0, LONGEST_ERROR);
}
