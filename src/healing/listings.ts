import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '../core/clock.ts';
import { attempt } from '../core/errors.ts';
import type { Listing } from '../core/faults/effect.ts';
import { discardFile, listFolder } from '../host/files.ts';
import { type Holder, isDead, ownHolder } from './holder.ts';

// A proxy's rule ends with its process, so nothing has to undo it. It has the file `listings/ID.HOLDER` only
// so that `status` can show it, and no other release reads that file.

export interface Listed extends Omit<Listing, 'duration'> {
  holder: Holder;
  startedAt: string;
  /** On the monotonic clock. Missing if it lasts as long as its process. */
  endsAt?: number;
}

/** Returns what takes the listing away. */
export function addListing(folder: string, { duration, ...listing }: Listing): () => void {
  const holder = ownHolder();
  const endsAt = duration === undefined ? undefined : systemClock.now() + duration;
  const listed: Listed = { ...listing, holder, startedAt: new Date().toISOString(), endsAt };
  const file = join(folder, 'listings', `${listing.id}.${holder}`);
  try {
    mkdirSync(join(folder, 'listings'), { recursive: true, mode: 0o700 });
    writeFileSync(file, JSON.stringify(listed), { mode: 0o600 });
  } catch {
    // A full disk may be another fault.
  }
  return () => discardFile(file);
}

export function readListings(folder: string): Listed[] {
  return filesOf(folder, false).flatMap((file) => {
    // It is only just beginning, or has just ended.
    return attempt(() => JSON.parse(readFileSync(file, 'utf8')) as Listed) ?? [];
  });
}

export function removeDeadListings(folder: string): void {
  for (const file of filesOf(folder, true)) discardFile(file);
}

function filesOf(folder: string, dead: boolean): string[] {
  return listFolder(join(folder, 'listings'))
    .filter((name) => isDead(name.split('.')[1] ?? '') === dead)
    .map((name) => join(folder, 'listings', name));
}
