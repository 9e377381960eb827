import { scheduler } from 'node:timers/promises';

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

  join(member: Member): void {
    // Unlike `setImmediate`, this goes on under a test's fake timers.
    if (this.#members.push(member) === 1) void scheduler.yield().then(this.#run);
  }

  readonly #run = (): void => {
    const members = this.#members;
    this.#members = [];
    for (const member of members) member.catchUp();
    for (const member of members) member.proceed();
  };
}
