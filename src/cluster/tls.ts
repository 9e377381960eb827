import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { InputError, messageOf } from '../core/errors.ts';

/** Reads a certificate and its key, and checks that they go together. */
export function readIdentity(
  files: { cert: string; key: string },
  where: string,
): { cert: string; key: string } {
  try {
    const identity = { cert: readFileSync(files.cert, 'utf8'), key: readFileSync(files.key, 'utf8') };
    createSecureContext(identity);
    // An empty file passes the check above.
    new X509Certificate(identity.cert);
    return identity;
  } catch (error) {
    throw new InputError(
      `${where}: expected a PEM certificate in ${files.cert} and its key in ${files.key}: ${messageOf(error)}`,
    );
  }
}

export function readAuthority(file: string, where: string): string {
  try {
    const pem = readFileSync(file, 'utf8');
    new X509Certificate(pem);
    return pem;
  } catch (error) {
    throw new InputError(`${where}: expected a PEM certificate in ${file}: ${messageOf(error)}`);
  }
}
