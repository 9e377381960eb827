import { writeSync } from 'node:fs';
import { type OnReadOpts, Socket } from 'node:net';
import { codeOf } from '../../core/errors.ts';
import type { Direction } from '../protocols/translator.ts';
import { type Budget, Share } from './budget.ts';
import type { Observer, Tap, Wire } from './relay.ts';

/** Every read lands here and is written on before the next, so idle traffic allocates nothing. */
const inbox = Buffer.allocUnsafeSlow(2 ** 18);
/** Views of its start, by length. Making one costs a small message as much as all else that is done here. */
const views: Buffer[] = new Array(2048);
/** Each sender gets one read past the budget, so only a bulk transfer in a proxy with room reads into all of it. */
const smallInbox = inbox.subarray(0, 2 ** 14);
const LINGER_MS = 5000;

/** Node's private handle doubles the rate of bulk traffic, as streams allocate and copy each chunk. */
type Handled = Socket & { _handle: { fd: number } | null };

/** Gives a socket's reads to a tap, which comes later than the socket, but before its first read. */
export class Inlet {
  tap: Tap | undefined;
  observe: ((size: number) => void) | undefined;
  readonly onread: OnReadOpts;
  readonly #budget: Budget;
  #buffer = smallInbox;
  #keepsBuffer = false;

  constructor(budget: Budget) {
    this.#budget = budget;
    this.onread = { buffer: this.#next.bind(this) as () => Buffer, callback: this.#read.bind(this) };
  }

  #read(size: number): boolean {
    this.observe?.(size);
    this.tap?.data(received(size));
    const wanted = size >= smallInbox.length && !this.#budget.isTight ? inbox : smallInbox;
    this.#keepsBuffer = wanted === this.#buffer;
    this.#buffer = wanted;
    return true;
  }

  /** Node asks after each read, and when it makes a handle. Given nothing, it spares itself the work of a change. */
  #next(): Buffer | undefined {
    const keeps = this.#keepsBuffer;
    this.#keepsBuffer = false;
    return keeps ? undefined : this.#buffer;
  }
}

/** One direction between two sockets. */
export class SocketWire implements Wire {
  readonly direction: Direction;
  readonly share: Share;
  congested = false;
  readonly #source: Socket;
  readonly #target: Handled;
  readonly #observer: Observer | undefined;
  #tap: Tap | undefined;
  /** The target's, which its handle would have to be asked for at each write. */
  #fd = -1;
  #held = false;
  #ended = false;

  constructor(direction: Direction, source: Socket, target: Socket, budget: Budget, observer?: Observer) {
    this.direction = direction;
    this.share = new Share(budget, direction, () => {
      this.#regulate();
      // Not at once: the tap may be in the middle of sending.
      if (!this.share.waits) queueMicrotask(() => this.#tap?.proceed?.());
    });
    this.#source = source;
    this.#target = target as Handled;
    this.#observer = observer;
  }

  serve(inlet: Inlet, tap: Tap): void {
    const source = this.#source;
    const observer = this.#observer;
    this.#tap = tap;
    inlet.tap = tap;
    inlet.observe = observer && ((size) => observer.received(source, size));
    source.on('end', () => tap.end(false));
    source.on('error', () => (this.#ended ? reset(this.#target) : tap.end(true)));
    this.#target.on('drain', () => {
      this.congested = false;
      tap.proceed?.();
      this.#regulate();
    });
    this.#target.on('close', () => {
      tap.closed();
      this.share.close();
      // What is still coming has nowhere to go, but the sender's own end must be seen.
      this.congested = false;
      this.hold(false);
    });
  }

  send(bytes: Buffer): void {
    const target = this.#target;
    if (!target.writable) return;
    this.#observer?.sent(target);
    const written = target.writableLength === 0 && !target.connecting ? this.#writeNow(bytes) : 0;
    if (written < bytes.length && !target.destroyed) this.#queue(bytes, written);
  }

  end(): void {
    this.#ended = true;
    if (this.#source.errored) reset(this.#target);
    else this.#target.end();
  }

  close(linger = false): void {
    if (linger) leave(this.#source);
    else this.#source.destroy();
    leave(this.#target);
  }

  reset(): void {
    reset(this.#source);
    reset(this.#target);
  }

  hold(held: boolean): void {
    this.#held = held;
    this.#regulate();
  }

  /** One system call, without a stream's bookkeeping, which would cost as much again. Gives the bytes written. */
  #writeNow(bytes: Buffer): number {
    if (this.#fd < 0) this.#fd = this.#target._handle?.fd as number;
    try {
      return writeSync(this.#fd, bytes, 0, bytes.length);
    } catch (error) {
      if (codeOf(error) !== 'EAGAIN') this.#target.destroy(error as Error);
      return 0;
    }
  }

  #queue(bytes: Buffer, written: number): void {
    const target = this.#target;
    const rest = bytes.subarray(written);
    this.share.add('queued', bytes.length);
    const sent = (): void => this.share.add('queued', -bytes.length);
    if (target.write(rest.buffer === inbox.buffer ? Buffer.from(rest) : rest, sent) || this.congested) return;
    this.congested = true;
    this.#regulate();
  }

  #regulate(): void {
    if (this.#held || this.congested || this.share.waits) this.#source.pause();
    else this.#source.resume();
  }
}

/** Closing a socket with unread input would reset it, and lose what it has yet to send. */
function leave(socket: Socket): void {
  socket.end(() => setTimeout(() => socket.destroy(), LINGER_MS).unref());
}

function received(size: number): Buffer {
  if (size >= views.length) return inbox.subarray(0, size);
  views[size] ??= inbox.subarray(0, size);
  return views[size];
}

/** Node reads into a buffer of ours only for a socket that we construct, so an accepted one is made again. */
export function adopt(accepted: Socket, onread: OnReadOpts): Socket {
  const { _handle: handle } = accepted as Handled;
  (accepted as Handled)._handle = null;
  accepted.destroy();
  return new Socket({ handle, onread, allowHalfOpen: true } as object);
}

export function reset(socket: Socket): void {
  // libuv refuses to reset a socket that is shutting down, and would leave it open.
  if (socket.destroyed || socket.writableEnded || socket.pending) socket.destroy();
  else socket.resetAndDestroy();
}
