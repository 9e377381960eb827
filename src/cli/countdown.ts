import { systemClock } from '../core/clock.ts';
import { formatDuration } from '../core/duration.ts';
import type { RunEvent } from '../core/events.ts';
import { writeLog } from '../host/stderr.ts';
import { printable } from '../run/log.ts';

/** A shorter fault is over before the line could be read. */
const LONG = 2;

/** The last line of a terminal, showing the time that long faults have left. */
export class Countdown {
  readonly #faults = new Map<string, { summary: string; endsAt: number }>();
  #timer: NodeJS.Timeout | undefined;
  #shown = false;

  follow(event: RunEvent): void {
    if (event.type === 'applied' && event.duration >= LONG) {
      this.#faults.set(event.path, { summary: event.summary, endsAt: systemClock.now() + event.duration });
    } else if (event.type === 'end') this.#faults.delete(event.path);
    if (this.#faults.size === 0) this.close();
    else this.#timer ??= setInterval(() => this.#draw(), 500).unref();
  }

  clear(): void {
    if (this.#shown) writeLog('\r\x1b[K');
    this.#shown = false;
  }

  close(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.clear();
  }

  #draw(): void {
    const parts = [...this.#faults.values()].map(({ summary, endsAt }) => {
      const left = Math.ceil(endsAt - systemClock.now());
      return `${left > 0 ? `${formatDuration(left)} left` : 'ending'}: ${summary}`;
    });
    writeLog(`\r\x1b[K${printable(parts.join(' | ')).slice(0, (process.stderr.columns || 80) - 1)}`);
    this.#shown = true;
  }
}
