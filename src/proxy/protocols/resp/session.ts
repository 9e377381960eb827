import type { Ending } from '../../rules/actions.ts';
import { Frame } from '../frame.ts';
import { EMPTY } from '../framing.ts';
import type { LazyFields } from '../lazy-fields.ts';
import { Replies } from '../replies.ts';
import { inlineWords } from './inline.ts';
import { Command, keywordAt } from './message.ts';
import { STAR } from './scanner.ts';
import { write } from './values.ts';

const PUSH = 0x3e;
const SUBSCRIPTION = /^([PS]?)(?:UN)?SUBSCRIBE$/;
/** Their replies change how later ones are read. */
const TURNING = new Set(['MONITOR', 'RESET']);

/** Stands in for a command that is only counted. */
const UNKNOWN = new Command(new Frame(EMPTY, 'streamed'), '');
/** A command of the proxy's own, whose reply the client must not see. */
export const SUBSTITUTE = new Command(new Frame(EMPTY, 'streamed'), '');

/** Follows a connection to Redis, where most commands have one reply and most replies a command, but not all. */
export class Session {
  readonly replies = new Replies<Command>();
  /** Set once the client has asked to be a replica. */
  sync: 'PSYNC' | 'SYNC' | undefined;
  #inMulti = false;
  #silence: 'OFF' | 'SKIP' | undefined;
  #isMonitor = false;
  /** By the first letter of their commands: channels, patterns and shard channels. */
  #subscriptions: Record<string, number> = {};
  /** Whether messages come as ordinary lists, as they do in RESP2. */
  #listens = false;
  #confirmed = 0;

  /** `changed` has its fields as they left. */
  sent(changed: LazyFields): void {
    const command = changed.original as Command;
    const name = changed === command ? command.name : `${changed.get('command')}`.toUpperCase();
    if (!this.#isAnswered(name, command)) return;
    if (name === 'MULTI' || name === 'EXEC' || name === 'DISCARD' || name === 'RESET')
      this.#inMulti = name === 'MULTI';
    if (name === 'PSYNC' || name === 'SYNC') this.sync = name;
    if (name === 'SYNC') return;
    const frame = command.frame.shortened();
    const isSpecial = TURNING.has(name) || name.endsWith('SUBSCRIBE');
    this.replies.expect(new Command(frame, name), frame.bytes.length, isSpecial ? undefined : UNKNOWN);
  }

  /**
   * Gives what Redis gets in the command's place. A transaction must fail with it, as it does when Redis refuses
   * a command itself, or EXEC would apply the rest.
   */
  answer({ name }: Command, bytes: Buffer, ending: Ending | undefined): Buffer {
    const inMulti = this.#inMulti;
    const endsMulti = name === 'EXEC' || name === 'DISCARD';
    if (inMulti) this.replies.expect(SUBSTITUTE, 0);
    if (endsMulti) this.#inMulti = false;
    this.replies.answer(this.#silence ? EMPTY : bytes, ending);
    if (this.#silence === 'SKIP') this.#silence = undefined;
    return inMulti ? write([endsMulti ? 'DISCARD' : 'REFUSED-BY-GREMLINS']) : EMPTY;
  }

  /** Takes a message from the server, and gives the command that it answers. */
  received(frame: Buffer): Command | undefined {
    const request = this.replies.first;
    const mark = frame[0];
    if (mark === PUSH || (mark === STAR && (this.#listens || request?.name.endsWith('SUBSCRIBE')))) {
      const kind = keywordAt(frame, 0, true) ?? '';
      if (SUBSCRIPTION.test(kind)) return this.#confirm(kind, frame, request);
      if (mark === PUSH || /^[PS]?MESSAGE$/.test(kind)) return undefined;
    }
    if (this.#isMonitor && /^\+\d+\.\d+ \[/.test(frame.toString('latin1', 0, 32))) return undefined;
    if (request && mark === 0x2b && TURNING.has(request.name)) {
      this.#isMonitor = request.name === 'MONITOR';
      this.#subscriptions = {};
      this.#listens = false;
    }
    this.replies.shift();
    return request === UNKNOWN ? undefined : request;
  }

  #isAnswered(name: string, { frame }: Command): boolean {
    const words = name === 'CLIENT' || name === 'REPLCONF' ? wordsAfter(frame) : '';
    const silence = this.#silence;
    if (silence === 'SKIP' || name === 'RESET' || words === 'REPLY ON') this.#silence = undefined;
    if (words === 'REPLY OFF') this.#silence = 'OFF';
    if (words === 'REPLY SKIP') this.#silence ??= 'SKIP';
    return !this.#silence && silence !== 'SKIP' && !words.startsWith('ACK ');
  }

  /** A command is confirmed once for each channel that it names, or that it leaves if it names none. */
  #confirm(kind: string, frame: Buffer, request: Command | undefined): Command | undefined {
    const family = SUBSCRIPTION.exec(kind)?.[1] as string;
    const counts = this.#subscriptions;
    const total = Number(
      /:(\d+)\r\n$/.exec(frame.toString('latin1', Math.max(0, frame.length - 24)))?.[1] ?? 0,
    );
    counts[family] = family === 'S' ? total : total - (counts[family ? '' : 'P'] ?? 0);
    this.#listens = frame[0] === STAR && Object.values(counts).some((count) => count > 0);
    if (request?.name !== kind) return undefined;
    const named = countOfWords(request) - 1;
    if (named > 0 ? ++this.#confirmed >= named : counts[family] === 0) {
      this.#confirmed = 0;
      this.replies.shift();
    }
    return request;
  }
}

function wordsAfter(frame: Frame): string {
  return [1, 2].flatMap((index) => keywordAt(frame.bytes, index) ?? []).join(' ');
}

function countOfWords({ frame: { bytes } }: Command): number {
  return bytes[0] === STAR ? Number.parseInt(bytes.toString('latin1', 1, 16), 10) : inlineWords(bytes).length;
}
