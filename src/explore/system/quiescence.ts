import type { Socket } from 'node:net';
import { setImmediate as turn } from 'node:timers/promises';
import type { Scope } from '../../core/scope.ts';
import { Activity, unacknowledgedBytes } from '../../host/processes/activity.ts';
import type { Observer } from '../../proxy/transport/relay.ts';

/** The wait for nodes that never go quiet shrinks to this many seconds. */
const SHORTEST_WAIT = 0.02;
/** Once a delayed acknowledgement has timed out, the kernel sends each at once until we next answer. */
const LONGEST_ACK_DELAY = 0.25;
const sleeper = new Int32Array(new SharedArrayBuffer(4));

/** Waits for the moment at which the nodes, and the interceptor between them, have nothing left to do. */
export class Quiescence implements Observer {
  readonly #scope: Scope;
  readonly #activity = new Activity();
  readonly #longest: number;
  /** For each socket on which we have answered, the sizes of the last reads since, and the time of the first. */
  readonly #reads = new WeakMap<Socket, { sizes: number[]; since?: number }>();
  readonly #eager = new WeakSet<Socket>();
  readonly #unchecked = new Set<Socket>();
  #wait: number;
  #stirs = 0;
  #pending = 0;
  #wake: (() => void) | undefined;

  constructor(scope: Scope, longest: number) {
    this.#scope = scope;
    this.#longest = longest;
    this.#wait = longest;
    scope.defer(() => this.#activity.close());
    scope.signal.addEventListener('abort', this.stirred);
  }

  readonly stirred = (): void => {
    this.#stirs++;
    this.#wake?.();
  };

  pending(work: Promise<unknown>): void {
    this.#pending++;
    void work.finally(() => {
      this.#pending--;
      this.stirred();
    });
  }

  sent(socket: Socket): void {
    this.#stirs++;
    if (socket.bytesRead > 0) this.#reads.set(socket, { sizes: [] });
  }

  received(socket: Socket, size: number): void {
    this.stirred();
    const reads = this.#reads.get(socket);
    if (!reads || this.#eager.has(socket)) return;
    const now = this.#scope.clock.now();
    reads.since ??= now;
    reads.sizes = [size, ...reads.sizes.slice(0, 63)];
    if (now - reads.since < LONGEST_ACK_DELAY) this.#unchecked.add(socket);
  }

  /** False if the longest wait ran out first. `pids` gives the children that have not been seen to exit. */
  async reached(pids: () => number[], exiting: () => boolean): Promise<boolean> {
    const { clock, signal } = this.#scope;
    const began = clock.now();
    for (;;) {
      signal.throwIfAborted();
      const stirs = this.#stirs;
      await turn();
      const quiet = this.#pending === 0 && this.#activity.isQuiet(pids()) && !exiting();
      if (quiet) {
        // One turn reads what the nodes wrote before they slept, and one lets our own answers to that leave.
        await turn();
        await turn();
        if (stirs === this.#stirs && !this.#isWithheld()) break;
      }
      const waited = clock.now() - began;
      if (waited > this.#wait) {
        this.#wait = Math.min(this.#longest, Math.max(this.#wait / 2, SHORTEST_WAIT));
        return false;
      }
      if (stirs !== this.#stirs) continue;
      // A timer takes a millisecond at least, which is more than most steps do.
      if (waited < 0.004) Atomics.wait(sleeper, 0, 0, 0.05 + waited * 200);
      else await this.nextStir(Math.min(waited / 10, 0.01));
    }
    this.#wait = this.#longest;
    return true;
  }

  /** Resolves when anything happens, or after that many seconds. */
  nextStir(seconds: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.min(seconds, 1) * 1000);
      this.#wake = () => {
        clearTimeout(timer);
        this.#wake = undefined;
        resolve();
      };
    });
  }

  /**
   * Nagle's algorithm keeps a node's second small write in the kernel until its first is acknowledged, which on
   * a two-way connection takes up to 40 ms. That shows as unacknowledged bytes beyond those that we have read.
   */
  #isWithheld(): boolean {
    for (const socket of this.#unchecked) if (!socket.readable) this.#unchecked.delete(socket);
    if (this.#unchecked.size === 0) return false;
    const sockets = [...this.#unchecked];
    const senders = sockets.map(({ remotePort = 0, localPort = 0 }) => ({
      port: remotePort,
      peerPort: localPort,
    }));
    const unacknowledged = unacknowledgedBytes(senders);
    for (const [index, socket] of sockets.entries()) {
      let left = unacknowledged[index] as number;
      let reads = 0;
      for (const size of this.#reads.get(socket)?.sizes ?? []) {
        if (left <= 0) break;
        left -= size;
        reads++;
      }
      if (left !== 0) continue;
      this.#unchecked.delete(socket);
      // Two in flight at once: this sender has the algorithm off, and the table is slow to read.
      if (reads > 1) this.#eager.add(socket);
    }
    return this.#unchecked.size > 0;
  }
}
