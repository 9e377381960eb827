import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { InputError, messageOf } from '../core/errors.ts';

/** Paths of PEM files. */
export interface TlsFiles {
  ca?: string;
  cert?: string;
  key?: string;
}

export interface TlsMaterial {
  ca?: Buffer;
  cert?: Buffer;
  key?: Buffer;
}

/** Reads and checks the files. `prefix` makes a key the name that the user gave it, such as `--tls-`. */
export function readTls(files: TlsFiles, prefix: string): TlsMaterial {
  if (!files.cert !== !files.key) throw new InputError(`${prefix}cert and ${prefix}key go together`);
  const material: TlsMaterial = {};
  for (const part of ['ca', 'cert', 'key'] as const) {
    const file = files[part];
    if (file === undefined) continue;
    try {
      material[part] = readFileSync(file);
      if (!material[part].includes('-----BEGIN ')) throw new Error('it is not a PEM file');
      if (part !== 'key') new X509Certificate(material[part]);
    } catch (error) {
      const what = part === 'key' ? 'key' : 'certificate';
      throw new InputError(`${prefix}${part}: expected a PEM ${what} in ${file}: ${messageOf(error)}`);
    }
  }
  try {
    createSecureContext(material);
  } catch (error) {
    throw new InputError(`${prefix}cert and ${prefix}key cannot be used: ${messageOf(error)}`);
  }
  return material;
}

/** For a healer, which runs in another folder, and for a file whose paths start from its own. */
export function withWholePaths<Files extends TlsFiles>(files: Files, folder = '.'): Files {
  const whole = (path?: string): string | undefined => path && resolve(folder, path);
  return { ...files, ca: whole(files.ca), cert: whole(files.cert), key: whole(files.key) };
}
