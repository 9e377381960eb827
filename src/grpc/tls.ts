import { readFileSync } from 'node:fs';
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
    } catch (error) {
      throw new InputError(`${prefix}${part}: ${messageOf(error)}`);
    }
    if (!material[part].includes('-----BEGIN '))
      throw new InputError(`${prefix}${part}: ${file} is not a PEM file`);
  }
  try {
    createSecureContext(material);
  } catch (error) {
    throw new InputError(`${prefix}cert and ${prefix}key cannot be used: ${messageOf(error)}`);
  }
  return material;
}
