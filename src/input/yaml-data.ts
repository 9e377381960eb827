import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from 'yaml';
import { spellings } from '../core/validate.ts';

/** What a file may hold once its aliases are written out, in characters. Each value counts for 16 more. */
const MOST_EXPANDED = 32 * 2 ** 20;

export interface Reading {
  /** Gives the error for a problem at that offset. */
  refuse(offset: number | undefined, problem: string): Error;
  /** Keys with a colon in them that the caller reads by itself, such as the placeholder `{port:client}`. */
  colonKeys?: RegExp;
}

/**
 * A document as plain data. The library's own conversion rounds 64-bit numbers, lets `1` overwrite `"1"`, limits
 * how often an anchor is used and not what that comes to, and takes time in the square of the keys and aliases.
 */
export function toData(contents: ParsedNode | null, { refuse, colonKeys }: Reading): unknown {
  const anchors = new Map<string, { value: unknown; size: number }>();
  let size = 0;

  const convert = (node: ParsedNode | null): unknown => {
    if (!node) return null;
    const before = size;
    if (isAlias(node)) {
      const anchor = anchors.get(node.source);
      const unresolved = (why: string): Error =>
        refuse(node.range[0], `its aliases cannot be resolved: ${why}`);
      if (!anchor) throw unresolved(`no anchor &${node.source} is complete before this one`);
      size += anchor.size;
      if (size > MOST_EXPANDED)
        throw unresolved(`they expand past the limit of ${MOST_EXPANDED / 2 ** 20} MiB`);
      return anchor.value;
    }
    size += 16 + (isScalar(node) ? node.source.length : 0);
    const value = isMap(node) ? mapping(node) : isSeq(node) ? list(node.items as ParsedNode[]) : scalar(node);
    if (node.anchor) anchors.set(node.anchor, { value, size: size - before });
    return value;
  };

  const list = (items: ParsedNode[]): unknown[] => {
    const values = items.map(convert);
    if (items.some((item) => isScalar(item) && typeof item.value !== 'string'))
      spellings.set(
        values,
        items.map((item, index) => (isScalar(item) && item.source) || values[index]),
      );
    return values;
  };

  const mapping = (node: YAMLMap.Parsed): object => {
    const entries = new Map<string, unknown>();
    const merged: [string, unknown][] = [];
    for (const { key, value } of node.items) {
      const at = (key ?? value)?.range[0];
      if (isScalar(key) && key.type === 'PLAIN' && key.source === '<<') {
        const sources = [convert(value)].flat();
        if (!sources.every((each) => each instanceof Object))
          throw refuse(at, '<< takes a mapping, or a list of them');
        for (const source of sources) for (const entry of Object.entries(source)) merged.push(entry);
        continue;
      }
      const given = convert(key);
      if (given instanceof Object)
        throw refuse(at, 'expected a plain key, got a list or a mapping. Are there braces too many?');
      const name = String(given ?? '');
      if (entries.has(name))
        throw refuse(at, `not valid YAML or JSON: Map keys must be unique, and ${name} is given twice`);
      if (node.flow && !value && /:\S/.test(name) && !colonKeys?.test(name))
        throw refuse(
          at,
          `${name} is read as one word. Put a space after the colon: ${name.replace(':', ': ')}`,
        );
      entries.set(name, convert(value));
    }
    for (const [name, value] of merged) if (!entries.has(name)) entries.set(name, value);
    return Object.fromEntries(entries);
  };

  return convert(contents);
}

function scalar({ value }: Scalar): unknown {
  return typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;
}
