import { type Metadata, ServerInterceptingCall, type ServerInterceptingCallInterface } from '@grpc/grpc-js';
import { AlteredCall, type Step } from './altered-call.ts';
import type { Armed, Disruption } from './disruption.ts';

type Listener = Parameters<ServerInterceptingCallInterface['start']>[0];
type PartialStatus = Parameters<ServerInterceptingCallInterface['sendStatus']>[0];

/** A call to a disrupted endpoint. Its alteration, if any, is chosen when its metadata arrives. */
export class DisruptedCall extends ServerInterceptingCall {
  readonly #wire: ServerInterceptingCallInterface;
  readonly #path: string;
  readonly #disruption: Disruption;
  readonly #messageOf: (armed: Armed, bytes: Buffer) => unknown;
  #course: AlteredCall | undefined;
  #writing = 0;
  #afterWriting: (() => void) | undefined;

  /** `messageOf` gives the object that the server will serialize as those bytes. */
  constructor(
    wire: ServerInterceptingCallInterface,
    path: string,
    disruption: Disruption,
    messageOf: (armed: Armed, bytes: Buffer) => unknown,
  ) {
    super(wire);
    this.#wire = wire;
    this.#path = path;
    this.#disruption = disruption;
    this.#messageOf = messageOf;
  }

  override start(handler: Listener): void {
    this.#wire.start({
      onReceiveMetadata: (metadata) => {
        const armed = this.#disruption.choose(this.#path, { metadata: (name) => textOf(metadata, name) });
        this.#course = armed && new AlteredCall(armed, () => this.#answer(armed));
        this.#step('requests', 'start', () => handler.onReceiveMetadata(metadata));
      },
      onReceiveMessage: (message) =>
        this.#step('requests', 'message', () => handler.onReceiveMessage(message)),
      onReceiveHalfClose: () => this.#step('requests', 'end', () => handler.onReceiveHalfClose()),
      onCancel: () => {
        this.#course?.close();
        handler.onCancel();
      },
    });
  }

  override sendMetadata(metadata: Metadata): void {
    this.#step('replies', 'start', () => this.#wire.sendMetadata(metadata));
  }

  override sendMessage(message: unknown, sent: () => void): void {
    const pass = (): void => {
      this.#writing++;
      this.#wire.sendMessage(message, () => {
        if (--this.#writing === 0) this.#afterWriting?.();
        sent();
      });
    };
    // A handler that writes for as long as it may would never yield if it were answered at once.
    this.#step('replies', 'message', pass, () => setImmediate(sent));
  }

  override sendStatus(status: PartialStatus): void {
    this.#step('replies', 'end', () => this.#wire.sendStatus(status));
  }

  #step(direction: 'requests' | 'replies', step: Step, pass: () => void, drop?: () => void): void {
    if (this.#course) this.#course.step(direction, step, pass, drop);
    else pass();
  }

  /** Other interceptors expect one write at a time, as a handler makes them. */
  #answer(armed: Armed): void {
    const { message, status } = armed.answer as NonNullable<Armed['answer']>;
    const finish = (): void => this.#wire.sendStatus(status);
    const send = message ? () => this.#wire.sendMessage(this.#messageOf(armed, message), finish) : finish;
    if (this.#writing > 0) this.#afterWriting = send;
    else send();
  }
}

/** Binary values read as base64 with no padding, in the proxy too. */
function textOf(metadata: Metadata, name: string): string | undefined {
  const values = metadata
    .get(name)
    .map((value) => (typeof value === 'string' ? value : value.toString('base64').replace(/=+$/, '')));
  return values.length > 0 ? values.join(', ') : undefined;
}
