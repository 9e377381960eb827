import { createHmac } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, InputError } from '../core/errors.ts';
import { existingStateFolder } from '../healing/state-folder.ts';
import { makeSecret } from '../host/files.ts';
import { writeJson } from '../input/json.ts';

// A seal says that this user once ran exactly this. It is an HMAC under a key in the state folder, so the
// folder does not grow with what it vouches for, and nobody else can make one.

const KEY_FILE = 'seal-key';
const KEY_BYTES = 32;

/** Seals a JSON value. Undefined if no key can be made, as on a full disk: the trace is then a stranger's. */
export function seal(folder: string, value: unknown): string | undefined {
  const key = readKey(folder) ?? makeKey(folder);
  return key && sign(key, value);
}

/** Returns the test of whether this user's state folder vouches for a value. It changes nothing. */
export function sealChecker(): (value: unknown, given: unknown) => boolean {
  const folder = existingStateFolder();
  const key = folder && readKey(folder);
  return (value, given) => (key ? sign(key, value) === given : false);
}

/** The refusal of a trace. Each line says what it would do, such as `run rm -r /data`. */
export function unvouched(file: string, lines: Iterable<string>): InputError {
  return new InputError(
    [
      `${file} would do things that your state folder has no record of your doing:`,
      ...[...new Set(lines)].map((line) => `  ${line.replaceAll('\n', '\\n')}`),
      'Nothing was changed. If you trust all of these, add --allow-commands',
    ].join('\n'),
  );
}

function sign(key: Buffer, value: unknown): string {
  return createHmac('sha256', key).update(writeJson(value)).digest('base64url');
}

function readKey(folder: string): Buffer | undefined {
  const key = attempt(() => readFileSync(join(folder, KEY_FILE)));
  return key?.length === KEY_BYTES ? key : undefined;
}

function makeKey(folder: string): Buffer | undefined {
  attempt(() => makeSecret(join(folder, KEY_FILE)));
  return readKey(folder);
}
