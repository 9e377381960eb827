import fc from 'fast-check';
import t from 'tap';
import { LONGEST_LINE, lineSplitter } from '../../src/triggers/logs/lines.ts';

const line = fc.string({ unit: fc.constantFrom('a', ' ', 'é', '€', '🙂') });
const law = fc.property(
  fc.array(line),
  fc.constantFrom('\n', '\r\n'),
  fc.constantFrom('', '\uFEFF'),
  fc.integer({ min: 1, max: 9 }),
  (lines, end, mark, size) => {
    const bytes = Buffer.from(`${mark}${lines.map((text) => text + end).join('')}unfinished`);
    const split = lineSplitter();
    const found = [];
    for (let at = 0; at < bytes.length; at += size) found.push(...split(bytes.subarray(at, at + size)));
    return JSON.stringify(found) === JSON.stringify(lines);
  },
);
t.doesNotThrow(
  () => fc.assert(law, { seed: 1, numRuns: 500 }),
  'however the bytes are cut, the lines are the same',
);

const split = lineSplitter();
split(Buffer.from('start'));
for (let count = 0; count < 100; count++) split(Buffer.alloc(60_000, 'x'));
const [long, next] = split(Buffer.from('end\nnext\n'));
t.same(
  [long.length, long.slice(0, 6), long.at(-1), next],
  [LONGEST_LINE, 'startx', 'x', 'next'],
  'a long line is cut',
);
