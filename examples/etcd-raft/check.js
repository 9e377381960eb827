// Fails unless every member has every acknowledged key.
//
// Usage: check.js PORTS FOLDER
import { readFileSync } from 'node:fs';
import { call, encode } from './api.js';

const [, , ports, folder] = process.argv;
const acknowledged = readFileSync(`${folder}/acknowledged`, 'utf8').trim().split('\n');

for (const [id, port] of ports.split(',').entries()) {
  const { kvs = [] } = await call([port], 'kv/range', { key: encode('a'), range_end: encode('z') }, 20);
  const lost = acknowledged.filter((key) => !kvs.some((pair) => pair.key === encode(key)));
  if (lost.length === 0) continue;
  console.error(`member ${id} has lost ${lost.join(', ')}`);
  process.exitCode = 1;
}
