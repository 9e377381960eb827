// What `corruptFile` and `truncateFile` took is kept in the state folder, one file `originals/ID` for each
// piece of damage: a line of JSON, then the original bytes.
import { hash } from 'node:crypto';
import { type FileHandle, mkdir, open, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../core/errors.ts';
import { listFolder } from '../../host/files.ts';

export interface Damage {
  how: 'corrupt' | 'truncate';
  file: string;
  inode: string;
  /** When it was made, as a new file often gets the inode of a deleted one. */
  born: number;
  offset: number;
  length: number;
}

export interface Original extends Damage {
  version: number;
  id: string;
  /** Counts up, so that damage is undone newest first whatever the clock did. */
  order: number;
  /** Of what the damage left in the bytes' place. */
  digest: string;
}

export const MOST_BYTES = 2 ** 28;
const VERSION = 1;
const LONGEST_HEADER = 2 ** 15;

export async function saveOriginal(
  stateFolder: string,
  id: string,
  damage: Damage,
  original: Uint8Array,
  damaged: Uint8Array = new Uint8Array(),
): Promise<void> {
  const folder = join(stateFolder, 'originals');
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const order =
      (await listOriginals(stateFolder)).reduce((last, each) => Math.max(last, each.order), 0) + 1;
    const header: Original = { version: VERSION, id, order, ...damage, digest: digestOf(damaged) };
    const content = Buffer.concat([Buffer.from(`${JSON.stringify(header)}\n`), original]);
    await writeFile(join(folder, `${id}.new`), content, { mode: 0o600, flush: true });
    await rename(join(folder, `${id}.new`), join(folder, id));
    const handle = await open(folder);
    await handle.sync().finally(() => handle.close());
  } catch (error) {
    throw new Error(`could not save the original bytes: ${messageOf(error)}`);
  }
}

/** Newest first. */
export async function listOriginals(stateFolder: string): Promise<Original[]> {
  const found: Original[] = [];
  for (const id of listFolder(join(stateFolder, 'originals')).filter((name) => /^\w+$/.test(name))) {
    const path = join(stateFolder, 'originals', id);
    const handle = await open(path);
    const start = await readAt(handle, 0, LONGEST_HEADER).finally(() => handle.close());
    const line = start.subarray(0, start.indexOf('\n')).toString();
    if (!line.startsWith(`{"version":${VERSION},`))
      throw new Error(`${path} is damaged, or from another version of gremlins. Move it out of that folder`);
    found.push(JSON.parse(line));
  }
  return found.sort((a, b) => b.order - a.order);
}

export async function originalBytes(stateFolder: string, { id, length }: Original): Promise<Buffer> {
  const content = await readFile(join(stateFolder, 'originals', id));
  const bytes = content.subarray(content.indexOf('\n') + 1);
  if (bytes.length !== length) throw new Error(`the saved copy has ${bytes.length} bytes, not ${length}`);
  return bytes;
}

export async function forgetOriginal(stateFolder: string, id: string): Promise<void> {
  for (const name of [id, `${id}.new`]) await rm(join(stateFolder, 'originals', name), { force: true });
}

export async function readAt(handle: FileHandle, offset: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(length), 0, length, offset);
  return buffer.subarray(0, bytesRead);
}

export function digestOf(bytes: Uint8Array): string {
  return hash('sha256', bytes);
}
