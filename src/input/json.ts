// A 64-bit id must keep its digits, so whole numbers that a double cannot hold are read as bigints. They cross
// JSON.parse and JSON.stringify as text behind a mark that no peer can know.
const MARK = `number-${Math.random().toString(36).slice(2)}:`;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const MARKED = new RegExp(`"${MARK}([\\d.eE+-]+)"`, 'g');

export function parseJson(text: string): unknown {
  const plain: unknown = JSON.parse(text);
  if (!/\d{16}/.test(text)) return plain;
  const marked = marking(
    text,
    (token) => /^-?\d{16,40}$/.test(token) && !Number.isSafeInteger(Number(token)),
  );
  return JSON.parse(marked, (_key, value: unknown) =>
    isMarked(value) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** A number that is still what it was in the `original` text keeps its spelling, such as `1.0`. */
export function writeJson(value: unknown, original?: string): string {
  const marked = original && marking(original, (token) => token !== String(Number(token)));
  const spelt = marked && marked !== original ? respelt(value, JSON.parse(marked)) : value;
  return JSON.stringify(spelt ?? null, (_key, each: unknown) =>
    typeof each === 'bigint' ? `${MARK}${each}` : each,
  ).replace(MARKED, '$1');
}

function marking(text: string, isChosen: (number: string) => boolean): string {
  return text.replace(TOKEN, (token) => (token[0] !== '"' && isChosen(token) ? `"${MARK}${token}"` : token));
}

function isMarked(value: unknown): value is string {
  return typeof value === 'string' && value.startsWith(MARK);
}

function respelt(value: unknown, was: unknown): unknown {
  if (isMarked(was)) return value === Number(was.slice(MARK.length)) ? was : value;
  if (!(value instanceof Object && was instanceof Object)) return value;
  if (Array.isArray(value)) return value.map((each, index) => respelt(each, (was as unknown[])[index]));
  if (Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [key, respelt(each, Reflect.get(was, key))]),
  );
}
