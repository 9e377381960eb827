import { type Field, STATIC_FIELDS } from './fields.ts';
import { ErrorCode, MAX_HEADER_BYTES, ProtocolError } from './frames.ts';
import { decodeHuffman } from './huffman.ts';

const TABLE_BYTES = 4096;

/** The dynamic table that the two ends of one direction keep in step. */
class Table {
  /** Oldest first. */
  readonly fields: Field[] = [];
  limit = TABLE_BYTES;
  #bytes = 0;

  add(field: Field): void {
    this.fields.push(field);
    this.#bytes += sizeOf(field);
    this.resize(this.limit);
  }

  resize(limit: number): void {
    this.limit = limit;
    while (this.#bytes > limit) this.#bytes -= sizeOf(this.fields.shift() as Field);
  }
}

export class HeaderDecoder {
  readonly #table = new Table();
  #input: Buffer = Buffer.alloc(0);
  #at = 0;
  #end = 0;

  /** A header that is sent by its index is the same object each time, which the encoder relies on. */
  decode(input: Buffer, start: number, end: number): Field[] {
    this.#input = input;
    this.#at = start;
    this.#end = end;
    const fields: Field[] = [];
    let bytes = 0;
    while (this.#at < end) {
      const first = input[this.#at] as number;
      if ((first & 0xe0) === 0x20) {
        const limit = this.#integer(0x1f);
        if (limit > TABLE_BYTES) throw malformed();
        this.#table.resize(limit);
        continue;
      }
      const field = first & 0x80 ? this.#lookUp(this.#integer(0x7f)) : this.#literal(first);
      fields.push(field);
      bytes += sizeOf(field);
      if (bytes > MAX_HEADER_BYTES) throw new ProtocolError('headers larger than 1 MiB', ErrorCode.calm);
    }
    return fields;
  }

  #literal(first: number): Field {
    const indexing = first & 0x40 ? 'table' : first & 0x10 ? 'never' : 'none';
    const index = this.#integer(indexing === 'table' ? 0x3f : 0x0f);
    const name = index === 0 ? this.#string() : this.#lookUp(index).name;
    const field: Field = { name, value: this.#string(), indexing };
    if (indexing === 'table') this.#table.add(field);
    return field;
  }

  #lookUp(index: number): Field {
    const { fields } = this.#table;
    const dynamic = index - STATIC_FIELDS.length;
    const field = dynamic > 0 ? fields[fields.length - dynamic] : STATIC_FIELDS[index - 1];
    if (!field) throw malformed();
    return field;
  }

  #integer(mask: number): number {
    let value = this.#byte() & mask;
    if (value < mask) return value;
    for (let shift = 0; shift <= 21; shift += 7) {
      const byte = this.#byte();
      value += (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    throw malformed();
  }

  #byte(): number {
    if (this.#at >= this.#end) throw malformed();
    return this.#input[this.#at++] as number;
  }

  #string(): string {
    const packed = (this.#input[this.#at] ?? 0) & 0x80;
    const length = this.#integer(0x7f);
    const start = this.#at;
    this.#at += length;
    if (this.#at > this.#end) throw malformed();
    const text = packed
      ? decodeHuffman(this.#input, start, this.#at)
      : this.#input.toString('latin1', start, this.#at);
    if (text === undefined) throw malformed();
    return text;
  }
}

export class HeaderEncoder {
  readonly #table = new Table();
  /** The smallest limit since the last block, which the peer must be told of. */
  #shrunkTo: number | undefined;

  /** The most bytes that `encode` may write. */
  static room(fields: readonly Field[]): number {
    let bytes = 12;
    for (const field of fields) bytes += field.name.length + field.value.length + 11;
    return bytes;
  }

  setLimit(offered: number): void {
    const limit = Math.min(offered, TABLE_BYTES);
    if (limit === this.#table.limit) return;
    this.#shrunkTo = Math.min(limit, this.#shrunkTo ?? limit);
    this.#table.resize(limit);
  }

  /** Returns the offset after the block. */
  encode(fields: readonly Field[], output: Buffer, start: number): number {
    const table = this.#table;
    let at = start;
    if (this.#shrunkTo !== undefined) {
      if (this.#shrunkTo < table.limit) at = writeInteger(output, at, 0x20, 0x1f, this.#shrunkTo);
      at = writeInteger(output, at, 0x20, 0x1f, table.limit);
      this.#shrunkTo = undefined;
    }
    for (const field of fields) {
      const { indexing } = field;
      const place = indexing === 'table' ? table.fields.lastIndexOf(field) : -1;
      if (typeof indexing === 'number') output[at++] = 0x80 | indexing;
      else if (place >= 0)
        at = writeInteger(output, at, 0x80, 0x7f, STATIC_FIELDS.length + table.fields.length - place);
      else {
        output[at++] = indexing === 'table' ? 0x40 : indexing === 'never' ? 0x10 : 0;
        at = writeString(output, writeString(output, at, field.name), field.value);
        if (indexing === 'table') table.add(field);
      }
    }
    return at;
  }
}

function writeInteger(output: Buffer, start: number, flags: number, mask: number, value: number): number {
  let at = start;
  output[at++] = flags | Math.min(value, mask);
  if (value < mask) return at;
  let rest = value - mask;
  for (; rest >= 0x80; rest >>= 7) output[at++] = 0x80 | (rest & 0x7f);
  output[at++] = rest;
  return at;
}

function writeString(output: Buffer, start: number, text: string): number {
  const at = writeInteger(output, start, 0, 0x7f, text.length);
  return at + output.write(text, at, 'latin1');
}

function sizeOf({ name, value }: Field): number {
  return name.length + value.length + 32;
}

function malformed(): ProtocolError {
  return new ProtocolError('headers that cannot be decompressed', ErrorCode.compression);
}
