import { systemClock } from '../../core/clock.ts';
import type { Armed } from './disruption.ts';

/** What passes in one direction of a call. A message may come as parts, of which the last is `message`. */
export type Step = 'start' | 'part' | 'message' | 'end';
type Direction = 'requests' | 'replies';

/**
 * The course of one call under its alteration, the same in the interceptor and the proxy. They report each
 * step with a function that passes it on, which is called now, later or never. Holding a step back also
 * holds its sender back.
 */
export class AlteredCall {
  readonly #armed: Armed;
  readonly #answer: () => void;
  #phase: 'waiting' | 'delaying' | 'passing' | 'over' = 'waiting';
  #held: (() => void)[] = [];
  #timer: AbortController | undefined;
  #counted = 0;
  #inReply = false;
  #lostReplies = false;

  /** `answer` sends the alteration's answer to the client, and cancels the handler. */
  constructor(armed: Armed, answer: () => void) {
    this.#armed = armed;
    this.#answer = answer;
    armed.calls.add(this);
  }

  /** `drop` is called in place of `pass` for a step that is thrown away while the handler goes on. */
  step(direction: Direction, step: Step, pass: () => void, drop?: () => void): void {
    const { after, afterMessages, counting = 'replies' } = this.#armed.alteration;
    if (this.#phase === 'waiting' && !afterMessages) {
      if (!after) this.#strike();
      else if (direction === 'replies' && this.#armed.answer) {
        this.#lostReplies = true;
        if (step === 'end') this.#strike();
        else drop?.();
        return;
      } else if (direction === 'replies' && step !== 'start') this.#strike();
    }
    if (this.#phase === 'delaying') this.#held.push(pass);
    if (this.#phase === 'delaying' || this.#phase === 'over') return;
    if (direction === 'replies') this.#inReply = step === 'part';
    if (direction === counting && step === 'message') this.#counted++;
    if (direction === 'replies' && step === 'end') this.#retire('passing');
    // An answer cannot follow half a message. Passing may bring the next step at once, so the phase changes first.
    const due = this.#phase === 'waiting' && this.#counted >= (afterMessages ?? Infinity) && !this.#inReply;
    if (due) this.#phase = 'delaying';
    pass();
    if (due && this.#armed.calls.has(this)) this.#strike();
  }

  /** The disruption has ended. A delay is cut short, and a call that is still whole goes on as normal. */
  release(): void {
    if (this.#phase === 'waiting' && this.#lostReplies) this.#strike();
    if (this.#phase === 'waiting') this.#retire('passing');
    else this.#act();
  }

  /** The call has ended for another reason. */
  close(): void {
    this.#retire('over');
    this.#held = [];
  }

  #strike(): void {
    this.#armed.hits++;
    this.#phase = 'delaying';
    const { delay } = this.#armed.alteration;
    if (!delay) {
      this.#act();
      return;
    }
    this.#timer = new AbortController();
    systemClock.sleep(delay, this.#timer.signal).then(
      () => this.#act(),
      () => {},
    );
  }

  #act(): void {
    if (this.#phase !== 'delaying') return;
    if (this.#armed.answer) {
      this.close();
      this.#answer();
      return;
    }
    // What arrives while these pass joins the end of the queue.
    for (const pass of this.#held) pass();
    this.#held = [];
    this.#retire('passing');
  }

  #retire(phase: 'passing' | 'over'): void {
    if (this.#phase === 'over') return;
    if (this.#phase === 'waiting') this.#armed.left++;
    this.#phase = phase;
    this.#timer?.abort();
    this.#armed.calls.delete(this);
  }
}
