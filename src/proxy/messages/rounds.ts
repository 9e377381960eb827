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
  #isScheduled = false;
  /** How many there were a turn ago. */
  #seen = 0;
  #usualSize = 0;
  /** How many have read, and how many have sent, while a round runs. */
  #read = 0;
  #sent = 0;

  join(member: Member): void {
    this.#members.push(member);
    if (!this.#isScheduled) this.#schedule();
  }

  /** Lets all that came before this moment go on, so that what is done next cannot overtake it. */
  flush(): void {
    if (this.#read > 0) {
      this.#send();
      return;
    }
    const members = this.#members;
    try {
      while (this.#read < members.length) members[this.#read++]?.catchUp();
      this.#send();
    } finally {
      this.#members = [];
      this.#read = this.#sent = this.#seen = 0;
    }
  }

  #send(): void {
    while (this.#sent < this.#read) this.#members[this.#sent++]?.proceed();
  }

  /** Unlike `setImmediate`, this goes on under a test's fake timers. */
  #schedule(): void {
    this.#isScheduled = true;
    void scheduler.yield().then(this.#run);
  }

  readonly #run = (): void => {
    const size = this.#members.length;
    this.#isScheduled = false;
    if (size > this.#seen && size < FULL && this.#usualSize >= FULL / 2) {
      this.#seen = size;
      this.#schedule();
    } else {
      this.#usualSize += (size - this.#usualSize) / 4;
      this.flush();
    }
  };
}
