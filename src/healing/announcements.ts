import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '../core/clock.ts';
import { discardFile, listFolder } from './files.ts';

// A fault whose target dies must tell another fault's kill from a crash, also after that kill has left the
// journal. Each announcement is the empty file `announced/NAME@TIME`, which needs no free block.

/** Seconds. Those who are concerned look far more often. */
const KEPT_FOR = 120;

export function announce(stateFolder: string, names: string[]): void {
  const folder = join(stateFolder, 'announced');
  const now = Math.round(systemClock.now());
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const old of listFolder(folder))
      if (!(Math.abs(now - Number(old.split('@')[1])) < KEPT_FOR)) discardFile(join(folder, old));
    for (const name of names) writeFileSync(join(folder, `${name}@${now}`), '', { mode: 0o600 });
  } catch {
    // An undo may announce, and must not fail for it.
  }
}

export function wasAnnounced(stateFolder: string, name: string): boolean {
  return listFolder(join(stateFolder, 'announced')).some((file) => file.startsWith(`${name}@`));
}
