import { accessSync, constants, lstatSync, mkdirSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { codeOf, InputError, messageOf } from '../core/errors.ts';
import { pathsTo } from '../host/path-ownership.ts';
import { inUserNamespace, ownUser } from '../host/self.ts';

export const SYSTEM_FOLDER = '/var/lib/gremlins';
const PARTS = ['journal', 'receipts', 'runs', 'traces'];
const WRITABLE_BY_OTHERS = 0o022;
const STICKY = 0o1000;
/** How the host's root appears from inside a user namespace. */
const UNMAPPED = 65_534;

export function stateFolderPath(): string {
  const { GREMLINS_STATE_DIR: given, XDG_STATE_HOME: xdg } = process.env;
  if (given) return resolve(given);
  if (ownUser() === 0 && !inUserNamespace()) return SYSTEM_FOLDER;
  return join(xdg || join(homedir(), '.local/state'), 'gremlins');
}

/** The state folder, made if it is missing. */
export function openStateFolder(): string {
  const existing = existingStateFolder();
  try {
    for (const part of PARTS)
      mkdirSync(join(existing ?? stateFolderPath(), part), { recursive: true, mode: 0o700 });
  } catch (error) {
    throw unusable(stateFolderPath(), error);
  }
  return existing ?? (existingStateFolder() as string);
}

/** Undefined when there is none. Throws when it cannot be read, or cannot be trusted: healing runs what it holds. */
export function existingStateFolder(): string | undefined {
  const path = stateFolderPath();
  try {
    accessSync(path, constants.R_OK | constants.X_OK);
    const folder = realpathSync.native(path);
    for (const part of ['', 'modules', ...PARTS]) checkPrivate(join(folder, part));
    checkWayTo(path);
    return folder;
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error instanceof InputError ? error : unusable(path, error);
    checkWayTo(path);
    return undefined;
  }
}

function checkPrivate(folder: string): void {
  const stats = lstatSync(folder, { throwIfNoEntry: false });
  if (!stats) return;
  if (!stats.isDirectory())
    throw refusal(`${folder} is not a folder`, 'Set GREMLINS_STATE_DIR to another path');
  if (stats.uid !== ownUser()) {
    throw refusal(
      `${folder} belongs to user ${stats.uid}`,
      'Run gremlins as that user, or set GREMLINS_STATE_DIR',
    );
  }
  if (stats.mode & WRITABLE_BY_OTHERS)
    throw refusal(`others can write to ${folder}`, `Check what it holds, then: chmod 700 ${folder}`);
}

/** Whoever can replace a folder or link on the way can replace the state folder. */
function checkWayTo(folder: string): void {
  const elsewhere = 'Set GREMLINS_STATE_DIR to a path that only you and root control';
  for (const { path, stats } of pathsTo(folder)) {
    if (!stats) continue;
    const { uid, gid, mode } = stats;
    if (![0, ownUser()].includes(uid) && !(uid === UNMAPPED && inUserNamespace()))
      throw refusal(`${path}, on the way to it, belongs to user ${uid}`, elsewhere);
    // Under the usual umask of 002 a user's folders are writable by a group that holds that user alone.
    const others = gid === ownUser() && gid === process.getegid?.() ? 0o002 : WRITABLE_BY_OTHERS;
    if (stats.isDirectory() && mode & others && !(mode & STICKY))
      throw refusal(`others can write to ${path}, on the way to it`, elsewhere);
  }
}

function refusal(problem: string, cure: string): InputError {
  return new InputError(`refusing the state folder: ${problem}. ${cure}`);
}

function unusable(path: string, error: unknown): InputError {
  const cure = codeOf(error) === 'EACCES' ? 'Run gremlins as its owner (with sudo?)' : 'Mend that';
  return new InputError(
    `cannot use the state folder ${path} (${messageOf(error)}). ${cure}, or set GREMLINS_STATE_DIR`,
  );
}
