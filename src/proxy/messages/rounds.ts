import { scheduler } from 'node:timers/promises';

/** Where rounds have been at least half this size, a smaller one goes on gathering for as long as it grows. */
const FULL = 12;

export interface Member {
  /** Reads what it has put off. */
  catchUp(): void;
  /** Sends. */
  proceed(): void;
}

/**
 * Gathers the lanes that got a chunk in one turn of the event loop. All then read, and then all send. A system call
 * between each two would push the translator and the rules out of the processor's caches.
 */
export class Rounds {
  #members: Member[] = [];
  /** How many there were a turn ago. */
  #seen = 0;
  #usualSize = 0;

  join(member: Member): void {
    if (this.#members.push(member) === 1) this.#schedule();
  }

  /** Unlike `setImmediate`, this goes on under a test's fake timers. */
  #schedule(): void {
    void scheduler.yield().then(this.#run);
  }

  readonly #run = (): void => {
    const members = this.#members;
    const gathers = members.length > this.#seen && members.length < FULL && this.#usualSize >= FULL / 2;
    this.#seen = gathers ? members.length : 0;
    if (gathers) {
      this.#schedule();
      return;
    }
    this.#usualSize += (members.length - this.#usualSize) / 4;
    this.#members = [];
    for (const member of members) member.catchUp();
    for (const member of members) member.proceed();
  };
}
