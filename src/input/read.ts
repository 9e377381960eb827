import { readFileSync, statSync } from 'node:fs';
import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  parseAllDocuments,
} from 'yaml';
import type * as z from 'zod';
import { codeOf, InputError, messageOf } from '../core/errors.ts';
import { explain } from '../core/validate.ts';
import { toData } from './yaml-data.ts';

export const CONFIG_LIMITS = { bytes: 4 * 2 ** 20, depth: 64, keys: 50_000 };

export type KeyPath = readonly PropertyKey[];

/** A YAML or JSON file that has been read, and that remembers where each of its keys stood. */
export interface Source {
  name: string;
  text: string;
  /** As written, before any schema. */
  data: unknown;
  /** `FILE:LINE` of a key, or of the nearest one above it that exists. */
  placeOf(path: KeyPath): string;
  /** Checks the data, or throws an `InputError` with `FILE:LINE: KEY: what` for each mistake. */
  parse<Schema extends z.ZodType>(schema: Schema): z.output<Schema>;
}

/** `text` stands in for the file's own, as the one that a trace recorded does. */
export function readSource(file: string, text = readText(file), colonKeys?: RegExp): Source {
  return parseSource(text, file, colonKeys);
}

export function parseSource(text: string, name: string, colonKeys?: RegExp): Source {
  if (text.length > CONFIG_LIMITS.bytes) throw tooLarge(name);
  refuseExcess(text, name);
  const lineCounter = new LineCounter();
  const at = (offset = 0): string => `${name}:${Math.max(1, lineCounter.linePos(offset).line)}`;
  const all = parseAllDocuments(text, {
    lineCounter,
    intAsBigInt: true,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: 'error',
  });
  const [mistake] = [...all].flatMap(({ errors }) => errors);
  if (mistake) {
    const hint = text.includes('\u00a0') ? '. The file has non-breaking spaces: make them plain ones' : '';
    throw new InputError(`${at(mistake.pos[0])}: not valid YAML or JSON: ${mistake.message}${hint}`);
  }
  const [document, second] = [...all].filter(
    ({ contents }) => !isScalar(contents) || contents.value !== null,
  );
  if (!document) throw new InputError(`${name}:1: the file is empty`);
  if (second)
    throw new InputError(`${at(second.range[0])}: expected one YAML document, but a second begins here`);

  const refuse = (offset: number | undefined, problem: string): Error =>
    new InputError(`${at(offset)}: ${problem}`);
  const data = toData(document.contents, { refuse, colonKeys });
  const placeOf = (path: KeyPath): string => at(offsetOf(document, path));
  return {
    name,
    text,
    data,
    placeOf,
    parse(schema) {
      const result = schema.safeParse(data, { reportInput: true });
      if (result.success) return result.data;
      // A misspelt key also makes the right one go missing, so it comes first.
      const lines = result.error.issues
        .toSorted((a, b) => Number(b.code === 'unrecognized_keys') - Number(a.code === 'unrecognized_keys'))
        .slice(0, 5)
        .map((issue) => {
          const key = issue.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [];
          return `${placeOf([...issue.path, ...key])}: ${explain(issue)}`;
        });
      throw new InputError(lines.join('\n'));
    },
  };
}

function readText(file: string): string {
  let text: string;
  try {
    const facts = statSync(file);
    if (facts.isDirectory() || facts.isCharacterDevice()) throw new Error('it is not a file');
    if (facts.size > CONFIG_LIMITS.bytes) throw tooLarge(file);
    text = new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    if (error instanceof InputError) throw error;
    const reason = codeOf(error) === 'ENOENT' ? 'there is no such file' : messageOf(error);
    throw new InputError(`cannot read ${file}: ${reason}`);
  }
  if (/[\0\ufffd]/.test(text)) throw new InputError(`${file} is not UTF-8 text. Save it as UTF-8`);
  // YAML counts a lone carriage return as a line break, and the library does not.
  return text.replace(/\r(?!\n)/g, '\n');
}

function tooLarge(name: string): InputError {
  return new InputError(`${name} is larger than the limit of ${CONFIG_LIMITS.bytes / 2 ** 20} MiB`);
}

/** The library builds a document by recursion, so its size is measured first, on its lexer and its flat parser. */
function refuseExcess(text: string, name: string): void {
  let keys = 0;
  for (const token of text.length > 2 * CONFIG_LIMITS.keys ? new Lexer().lex(text) : [])
    if (token === ':' && ++keys > CONFIG_LIMITS.keys)
      throw new InputError(`${name} has more keys than the limit of ${CONFIG_LIMITS.keys}`);
  const parser = new Parser();
  for (const token of new Lexer().lex(text)) {
    Array.from(parser.next(token));
    if (parser.stack.length <= CONFIG_LIMITS.depth) continue;
    const line = text.slice(0, parser.offset).split('\n').length;
    throw new InputError(`${name}:${line}: nested deeper than the limit of ${CONFIG_LIMITS.depth} levels`);
  }
}

function offsetOf(document: Document, path: KeyPath): number | undefined {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0];
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node)
      ? node.items.find(({ key }) => isScalar(key) && `${key.value}` === String(step))
      : undefined;
    const found = isSeq(node) ? node.items[Number(step)] : pair?.key;
    if (!isNode(found)) break;
    offset = found.range?.[0];
    node = pair ? pair.value : found;
  }
  return offset;
}
