import type { Frame } from '../protocols/frame.ts';
import type { Answer } from '../protocols/translator.ts';
import type { Ending } from '../rules/actions.ts';

/** What faults have made of a message. */
export class Fate {
  /** What is sent in place of its frame. */
  output: Frame | undefined;
  /** `output` stands for the whole message, though its frame is only the start. */
  isReplaced = false;
  dropped = false;
  /** Until it has been given. */
  answer: Answer | undefined;
  isAnswered = false;
  /** Ends the connection, in its place or after its answer. */
  ending: Ending | undefined;
  copies = 0;
  /** When it may leave: a time, and a step. */
  due = 0;
  dueStep = 0;
  /** Whether later messages on its connection may pass it. */
  overtaken = false;

  /** Whether it will not be delivered, and so meets no more rules. */
  get isLost(): boolean {
    return this.dropped || this.isAnswered || this.ending !== undefined;
  }

  /** Whether it may not all leave at once. */
  get isHeld(): boolean {
    return this.due > 0 || this.overtaken || this.copies > 0;
  }

  /** Whether nothing leaves in its place, so that it need not wait for its time. */
  get vanishes(): boolean {
    return this.dropped && !this.ending && !this.answer;
  }

  /** Whether the bytes that follow its frame, and belong to it, are sent. */
  get keepsRest(): boolean {
    return !this.isLost && !this.isReplaced;
  }
}

/** Shared by all the messages that no fault has touched. */
export const UNTOUCHED: Readonly<Fate> = new Fate();
