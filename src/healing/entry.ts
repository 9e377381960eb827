import {
  closeSync,
  existsSync,
  fstatSync,
  fsyncSync,
  openSync,
  readFileSync,
  renameSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt, codeOf, messageOf } from '../core/errors.ts';
import type { Hit } from '../core/events.ts';
import type { Namespace } from '../core/faults/effect.ts';
import type { Node } from '../core/node.ts';
import { bigintAsText } from '../core/validate.ts';
import { discardFile, listFolder, writeAtomically } from '../host/files.ts';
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
  /** Missing for this host itself. */
  node?: Node;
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

/** What this process could not write, as to a read-only folder, by file: an entry's progress, or that it is undone. */
const unsaved = new Map<string, Progress | 'undone'>();

/** Whether the journal may be behind what has happened. */
export function isJournalStale(): boolean {
  return unsaved.size > 0;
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
    .filter((name) => !name.endsWith('.new') && unsaved.get(join(folder, 'journal', name)) !== 'undone')
    .map((name) => {
      const [, id = name, kind = '', holder = ''] = name.match(NAME) ?? [];
      return { file: join(folder, 'journal', name), id, kind, holder };
    });
}

export function readEntry(found: EntryFile): Entry {
  const text = readFileSync(found.file, 'utf8');
  const [change, progress] = text.split('\n', 2).map((line) => attempt(() => JSON.parse(line))) as [
    Change?,
    Progress?,
  ];
  if (change && change.version > JOURNAL_VERSION)
    throw new Error(`a newer gremlins wrote it (version ${change.version})`);
  const flaw = change && progress && flawIn({ ...change, ...progress });
  if (found.holder && change?.version === JOURNAL_VERSION && progress && !flaw) {
    const newer = unsaved.get(found.file);
    return { ...found, change, progress: typeof newer === 'object' ? newer : progress };
  }
  // A read can overlap with a rewrite of the second line.
  if (readFileSync(found.file, 'utf8') !== text) return readEntry(found);
  throw new Error(flaw ? `its ${flaw} is missing or damaged` : 'it is torn, or not a journal entry');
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
  const text = `${JSON.stringify(change, bigintAsText)}\n${JSON.stringify(progress).padEnd(PROGRESS_BYTES)}`;
  try {
    writeAtomically(file, text, { mode: 0o600, flush, draft: file.replace(/json$/, 'new') });
  } catch (error) {
    throw new Error(`could not write the journal, so nothing was changed: ${messageOf(error)}`);
  }
  if (flush) flushFolder(dirname(file));
  return { file, id, kind, holder: ownHolder(), change, progress };
}

export function updateProgress(entry: Entry, changes: Partial<Progress>, flush = false): void {
  Object.assign(entry.progress, changes);
  if (entry.detached) return;
  const offset = Buffer.byteLength(JSON.stringify(entry.change, bigintAsText)) + 1;
  let descriptor: number | undefined;
  try {
    descriptor = whileOurs(() => openSync(entry.file, 'r+'));
    const text = Buffer.from(JSON.stringify(entry.progress));
    const line = Buffer.alloc(Math.max(text.length, fstatSync(descriptor).size - offset), ' ');
    text.copy(line);
    writeSync(descriptor, line, 0, line.length, offset);
    if (flush) fsyncSync(descriptor);
    unsaved.delete(entry.file);
  } catch (error) {
    // A read-only or a full copy-on-write file system refuses even this. Undoing matters more than the record of it.
    if (entry.progress.phase === 'applying' || error instanceof TakenOverError) throw error;
    unsaved.set(entry.file, entry.progress);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** Makes this process the holder, and reads the entry as the last one left it. */
export function claimEntry(found: EntryFile): Entry {
  const file = ownFile(dirname(found.file), found.id, found.kind);
  try {
    whileOurs(() => renameSync(found.file, file));
  } catch (error) {
    if (error instanceof TakenOverError) throw error;
    // Nobody can claim it in a read-only folder, and an undo is safe twice.
    return readEntry(found);
  }
  return readEntry({ ...found, file, holder: ownHolder() });
}

/** False if its file has to stay, so that the next healer will undo it once more. */
export function removeEntry({ file }: EntryFile, flush = false): boolean {
  if (!discardFile(file)) return !unsaved.set(file, 'undone');
  unsaved.delete(file);
  if (flush && existsSync(dirname(file))) flushFolder(dirname(file));
  return true;
}

/** Takes a reverted entry off the journal. An owner that still lives gets it as a receipt. */
export function retireEntry(entry: Entry, flush = false): void {
  const { owner } = entry.change;
  if (owner !== ownHolder() && !isDead(owner)) {
    // With no receipt the owner reverts it once more, which is safe.
    attempt(() => renameSync(entry.file, receiptFile(entry)));
  }
  removeEntry(entry, flush);
}

/** What the healer of one of this process's entries noted. Undefined if nobody has healed it. */
export function takeReceipt(entry: Entry): object | undefined {
  const file = receiptFile(entry);
  if (!existsSync(file)) return undefined;
  const { notes } = readEntry({ ...entry, file }).progress;
  discardFile(file);
  return notes;
}

/** Drafts and receipts stand for no change, and are of no use once their process has died. */
export function removeLeftovers(folder: string): void {
  for (const part of ['journal', 'receipts']) {
    for (const name of listFolder(join(folder, part))) {
      const [, , , holder, ending] = name.match(NAME) ?? [];
      const isLeftover = ending === (part === 'journal' ? 'new' : 'json');
      if (isLeftover && isDead(holder as Holder)) discardFile(join(folder, part, name));
    }
  }
}

/** The first field that healing relies on and cannot use. Not a schema, as loading one would slow every start. */
function flawIn(entry: Change & Progress): string | undefined {
  const isObject = (value: unknown): boolean => typeof value === 'object' && value !== null;
  const texts = ['owner', 'boot', 'path', 'summary', 'startedAt', 'phase'] as const;
  return (
    texts.find((key) => typeof entry[key] !== 'string') ??
    (['endsAt', 'dueAt'] as const).find((key) => typeof entry[key] !== 'number') ??
    (['hits', 'exclusive'] as const).find((key) => !Array.isArray(entry[key])) ??
    (['namespaces', 'state', 'notes'] as const).find((key) => !isObject(entry[key]))
  );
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

function flushFolder(folder: string): void {
  const descriptor = openSync(folder, 'r');
  fsyncSync(descriptor);
  closeSync(descriptor);
}
