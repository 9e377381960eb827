import { appendFileSync, writeFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

/**
 * Writes values that no other host writes, for ever, and lists those that `write` says were acknowledged.
 * One that fails or times out may be stored or not, so the checker asks nothing of it.
 */
export async function keepWriting(write) {
  const host = process.argv[2];
  writeFileSync('writer.pid', String(process.pid));
  for (let count = 0; ; count++) {
    const value = `n${host}-${count}`;
    if (await write(value, AbortSignal.timeout(1000)).catch(() => false))
      appendFileSync('acknowledged', `${value}\n`);
    await setTimeout(50);
  }
}
