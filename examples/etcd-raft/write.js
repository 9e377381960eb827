// Writes five keys, and notes each that etcd acknowledged.
//
// Usage: write.js PORTS FOLDER NAME
import { appendFileSync } from 'node:fs';
import { call, encode } from './api.js';

const [, , ports, folder, name] = process.argv;

for (let count = 1; count <= 5; count++) {
  const key = `${name}-${count}`;
  await call(ports.split(','), 'kv/put', { key: encode(key), value: encode(key) }, 30);
  appendFileSync(`${folder}/acknowledged`, `${key}\n`);
}
