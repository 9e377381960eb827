import {
  closeSync,
  existsSync,
  fstatSync,
  fsyncSync,
  openSync,
  readFileSync,
  renameSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import type { Namespace } from '../core/effect.ts';
import { codeOf, messageOf } from '../core/errors.ts';
import type { Hit } from '../core/events.ts';
import { listFolder, removeFile } from './files.ts';
import { type Holder, isDead, ownHolder } from './holder.ts';

// An entry is the file `journal/ID.KIND.HOLDER.json`, of two lines. The first never changes. The second is
// padded and rewritten in place, and the holder changes by a rename, so that undoing needs no free space,
// and of two healers only one wins.

export const JOURNAL_VERSION = 1;
const PROGRESS_BYTES = 3072;
const NAME = /^(\w+)\.([a-z-]+)\.([\da-f-]+)\.(json|new)$/;

export interface Change {
  version: number;
  /** The process that made it, whoever holds it now. */
  owner: Holder;
  boot: string;
  namespaces: Record<Namespace, string>;
  /** The scope that made it. */
  path: string;
  summary: string;
  hits: Hit[];
  exclusive: string[];
  startedAt: string;
  state: unknown;
}

/** Times are on the monotonic clock. */
export interface Progress {
  phase: 'applying' | 'holding' | 'reverting' | 'failed';
  endsAt: number;
  /** When others may take it over, though its holder lives. */
  dueAt: number;
  error?: string;
  notes: object;
}

export interface EntryFile {
  file: string;
  id: string;
  kind: string;
  holder: Holder;
}

export interface Entry extends EntryFile {
  change: Change;
  progress: Progress;
  /** Its file is gone, so its owner undoes it from memory. */
  detached?: boolean;
}

export interface Unreadable extends EntryFile {
  problem: string;
}

/** Another process has taken the entry over, or has healed it. */
export class TakenOverError extends Error {}

export function readJournal(folder: string, kind?: string): { entries: Entry[]; unreadable: Unreadable[] } {
  const entries: Entry[] = [];
  const unreadable: Unreadable[] = [];
  for (const found of listEntries(folder).filter((each) => kind === undefined || each.kind === kind)) {
    try {
      entries.push(readEntry(found));
    } catch (error) {
      // It was healed or changed hands since the listing, and must not be missed in the second case.
      if (codeOf(error) === 'ENOENT' && !listEntries(folder).some(({ file }) => file === found.file))
        return readJournal(folder, kind);
      unreadable.push({ ...found, problem: messageOf(error) });
    }
  }
  return { entries, unreadable };
}

export function listEntries(folder: string): EntryFile[] {
  return listFolder(join(folder, 'journal'))
    .filter((name) => !name.endsWith('.new'))
    .map((name) => {
      const [, id = name, kind = '', holder = ''] = name.match(NAME) ?? [];
      return { file: join(folder, 'journal', name), id, kind, holder };
    });
}

export function readEntry(found: EntryFile): Entry {
  const text = readFileSync(found.file, 'utf8');
  const [change, progress] = text.split('\n', 2).map(parseLine) as [Change?, Progress?];
  if (change && change.version > JOURNAL_VERSION)
    throw new Error(`a newer gremlins wrote it (version ${change.version})`);
  if (found.holder && change?.version === JOURNAL_VERSION && change.namespaces && progress?.notes)
    return { ...found, change, progress };
  // A read can overlap with a rewrite of the second line.
  if (readFileSync(found.file, 'utf8') !== text) return readEntry(found);
  throw new Error('it is torn, or not a journal entry');
}

/** Appears whole or not at all. */
export function writeEntry(
  folder: string,
  id: string,
  kind: string,
  change: Change,
  progress: Progress,
  flush: boolean,
): Entry {
  const file = ownFile(join(folder, 'journal'), id, kind);
  const draft = file.replace(/json$/, 'new');
  try {
    writeFileSync(draft, `${JSON.stringify(change)}\n${JSON.stringify(progress).padEnd(PROGRESS_BYTES)}`, {
      mode: 0o600,
      flush,
    });
    renameSync(draft, file);
  } catch (error) {
    removeFile(draft);
    throw new Error(`could not write the journal, so nothing was changed: ${messageOf(error)}`);
  }
  if (flush) flushFolder(dirname(file));
  return { file, id, kind, holder: ownHolder(), change, progress };
}

export function updateProgress(entry: Entry, changes: Partial<Progress>, flush = false): void {
  Object.assign(entry.progress, changes);
  if (entry.detached) return;
  const offset = Buffer.byteLength(JSON.stringify(entry.change)) + 1;
  const descriptor = whileOurs(() => openSync(entry.file, 'r+'));
  try {
    const text = Buffer.from(JSON.stringify(entry.progress));
    const line = Buffer.alloc(Math.max(text.length, fstatSync(descriptor).size - offset), ' ');
    text.copy(line);
    writeSync(descriptor, line, 0, line.length, offset);
    if (flush) fsyncSync(descriptor);
  } catch (error) {
    // A full copy-on-write file system refuses even this. Undoing matters more than the record of it.
    if (entry.progress.phase === 'applying' || !['ENOSPC', 'EDQUOT'].includes(codeOf(error) ?? ''))
      throw error;
  } finally {
    closeSync(descriptor);
  }
}

/** Makes this process the holder, and reads the entry as the last one left it. */
export function claimEntry(found: EntryFile): Entry {
  const file = ownFile(dirname(found.file), found.id, found.kind);
  whileOurs(() => renameSync(found.file, file));
  return readEntry({ ...found, file, holder: ownHolder() });
}

export function removeEntry({ file }: EntryFile, flush = false): void {
  removeFile(file);
  if (flush) flushFolder(dirname(file));
}

/** Takes a reverted entry off the journal. An owner that still lives gets it as a receipt. */
export function retireEntry(entry: Entry, flush = false): void {
  const { owner } = entry.change;
  if (owner !== ownHolder() && !isDead(owner)) {
    try {
      renameSync(entry.file, receiptFile(entry));
    } catch {
      // With no receipt the owner reverts it once more, which is safe.
    }
  }
  removeEntry(entry, flush);
}

/** What the healer of one of this process's entries noted. Undefined if nobody has healed it. */
export function takeReceipt(entry: Entry): object | undefined {
  const file = receiptFile(entry);
  if (!existsSync(file)) return undefined;
  const { notes } = readEntry({ ...entry, file }).progress;
  removeFile(file);
  return notes;
}

/** Drafts and receipts stand for no change, and are of no use once their process has died. */
export function removeLeftovers(folder: string): void {
  for (const part of ['journal', 'receipts']) {
    for (const name of listFolder(join(folder, part))) {
      const [, , , holder, ending] = name.match(NAME) ?? [];
      const isLeftover = ending === (part === 'journal' ? 'new' : 'json');
      if (isLeftover && isDead(holder as Holder)) removeFile(join(folder, part, name));
    }
  }
}

function receiptFile({ file, id, kind, change }: Entry): string {
  return join(file, '../../receipts', `${id}.${kind}.${change.owner}.json`);
}

function ownFile(journal: string, id: string, kind: string): string {
  return join(journal, `${id}.${kind}.${ownHolder()}.json`);
}

function whileOurs<Value>(act: () => Value): Value {
  try {
    return act();
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    throw new TakenOverError(
      'another process healed this fault, as gremlins had stalled or was told to heal',
    );
  }
}

function parseLine(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

function flushFolder(folder: string): void {
  const descriptor = openSync(folder, 'r');
  fsyncSync(descriptor);
  closeSync(descriptor);
}
