import { PassThrough, type Readable } from 'node:stream';
import type { RunEvent } from '../../../core/events.ts';
import { writeJson } from '../../../input/json.ts';
import { API_LIMITS } from '../protocol.ts';

/** A follower that is this many bytes behind is dropped, so that it cannot fill the daemon's memory. */
const BACKLOG = 4 * 2 ** 20;

/** The daemon's latest events, as JSON Lines. */
export class EventFeed {
  readonly #recent: RunEvent[] = [];
  readonly #followers = new Set<PassThrough>();

  readonly add = (event: RunEvent): void => {
    if (this.#recent.push(event) > API_LIMITS.events) this.#recent.shift();
    for (const follower of this.#followers) {
      if (follower.writableLength > BACKLOG) follower.destroy();
      else follower.write(lineOf(event));
    }
  };

  open(follow: boolean): Readable {
    const stream = new PassThrough();
    stream.write(this.#recent.map(lineOf).join(''));
    if (!follow) return stream.end();
    this.#followers.add(stream);
    return stream.on('close', () => this.#followers.delete(stream));
  }

  close(): void {
    for (const follower of this.#followers) follower.end();
    this.#followers.clear();
  }
}

function lineOf(event: RunEvent): string {
  return `${writeJson(event)}\n`;
}
