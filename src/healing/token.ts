import { hash, timingSafeEqual } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { InputError, messageOf } from '../core/errors.ts';
import { makeSecret } from '../host/files.ts';
import { existingStateFolder, openStateFolder } from './state-folder.ts';

export interface Token {
  value: string;
  /** Where it came from, which is safe to log: `GREMLINS_TOKEN`, or a file's path. */
  source: string;
}

/** For a listener: `GREMLINS_TOKEN`, or the one in the state folder, which is made on first use. */
export function openToken(): Token {
  const existing = existingToken();
  if (existing) return existing;
  const file = join(openStateFolder(), 'token');
  makeSecret(file, (bytes) => `${bytes.toString('hex')}\n`);
  return readTokenFile(file);
}

/** For a client, to which a new token would be of no use. */
export function existingToken(): Token | undefined {
  const given = process.env.GREMLINS_TOKEN;
  if (given) return tokenFrom(given, 'GREMLINS_TOKEN');
  const folder = existingStateFolder();
  if (!folder || !existsSync(join(folder, 'token'))) return undefined;
  const file = join(folder, 'token');
  if (statSync(file).mode & 0o077) {
    throw new InputError(
      `others can read the token in ${file}. Remove it to have a new one made, or: chmod 600 ${file}`,
    );
  }
  return readTokenFile(file);
}

export function readTokenFile(file: string): Token {
  let text: string;
  try {
    text = readFileSync(file, 'utf8');
  } catch (error) {
    throw new InputError(`cannot read the token: ${messageOf(error)}`);
  }
  return tokenFrom(text, file);
}

/** The error never shows the text, which may be nearly the token. */
export function tokenFrom(text: string, source: string): Token {
  const value = text.trim();
  if (/^[!-~]{1,1024}$/.test(value)) return { value, source };
  throw new InputError(
    `${source}: expected a token of 1 to 1024 ASCII characters, with no spaces. Make one with: openssl rand -hex 32`,
  );
}

/** Whether an `Authorization` header is `Bearer TOKEN`, in a time that does not depend on how much of it is. */
export function isAuthorized(header: unknown, token: Token): boolean {
  const given = typeof header === 'string' ? header.match(/^bearer +(\S+)$/i)?.[1] : undefined;

  return timingSafeEqual(hash('sha256', given ?? '', 'buffer'), hash('sha256', token.value, 'buffer'));
}
