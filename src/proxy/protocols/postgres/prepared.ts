import type { Frame } from '../frame.ts';
import { Words } from '../words.ts';
import { type Sql, Statement, sqlIn } from './message.ts';
import { CONTENT, textEnd } from './wire.ts';

const MOST_BYTES = 4 * 2 ** 20;
const OVERHEAD = 256;
const UNKNOWN: Sql = { query: '', command: 'STATEMENT' };
const names = new Words((bytes) => bytes.toString('latin1'));

/** The prepared statements and portals of one connection, as its Parse, Bind and Close messages name them. */
export class Prepared {
  readonly #statements = new Named<Sql>();
  readonly #portals = new Named<Statement>();

  parse(frame: Frame): void {
    const { bytes } = frame.shortened();
    this.#statements.set(nameAt(bytes, CONTENT), sqlIn(bytes, textEnd(bytes, CONTENT) + 1), bytes.length);
  }

  bind(frame: Frame): void {
    const bind = frame.shortened();
    const { source, start, size } = bind;
    const portal = nameAt(source, start + CONTENT);
    const sql = this.#statements.get(nameAt(source, start + CONTENT + portal.length + 1)) ?? UNKNOWN;
    this.#portals.set(portal, new Statement(sql, false, bind), size + sql.query.length);
  }

  close({ bytes }: Frame): void {
    (bytes[CONTENT] === 0x53 ? this.#statements : this.#portals).delete(nameAt(bytes, CONTENT + 1));
  }

  execute({ source, start }: Frame): Statement {
    return this.#portals.get(nameAt(source, start + CONTENT)) ?? new Statement(UNKNOWN, false);
  }
}

/** A statement may also end by DEALLOCATE, and a portal with its transaction, so the oldest are forgotten. */
class Named<Value> {
  readonly #entries = new Map<string, { value: Value; cost: number }>();
  #unnamed: Value | undefined;
  #bytes = 0;

  get(name: string): Value | undefined {
    return name === '' ? this.#unnamed : this.#entries.get(name)?.value;
  }

  set(name: string, value: Value, size: number): void {
    if (name === '') {
      this.#unnamed = value;
      return;
    }
    this.delete(name);
    this.#entries.set(name, { value, cost: size + OVERHEAD });
    this.#bytes += size + OVERHEAD;
    while (this.#bytes > MOST_BYTES) this.delete(this.#entries.keys().next().value as string);
  }

  delete(name: string): void {
    this.#bytes -= this.#entries.get(name)?.cost ?? 0;
    this.#entries.delete(name);
  }
}

function nameAt(bytes: Buffer, start: number): string {
  return bytes[start] === 0 ? '' : names.at(bytes, start, textEnd(bytes, start));
}
