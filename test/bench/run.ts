// Usage: npm run bench [NAME...]
// Runs each NAME.bench.ts beside this file, one at a time.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename, join } from 'node:path';

const all = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith('.bench.ts'))
  .map((file) => basename(file, '.bench.ts'));
const wanted = process.argv.length > 2 ? process.argv.slice(2) : all;
const unknown = wanted.find((name) => !all.includes(name));
if (unknown) {
  console.error(`There is no benchmark ${unknown}. Known: ${all.join(', ')}`);
  process.exit(2);
}

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}`);
for (const name of wanted) {
  console.log(`\n${name}`);
  const file = join(import.meta.dirname, `${name}.bench.ts`);
  if (spawnSync(process.execPath, ['--import=tsx', file], { stdio: 'inherit' }).status !== 0)
    process.exitCode = 1;
}
