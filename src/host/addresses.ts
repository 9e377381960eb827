import { isIP } from 'node:net';
import { codeOf } from '../core/errors.ts';
import { parsed } from '../core/validate.ts';
import { plainAddress } from './sockets.ts';

export const hostSchema = parsed<string, string>('a host name or an IP address', (value) => {
  const host = typeof value === 'string' ? value.trim().replace(/^\[(.*)\]$/, '$1') : '';
  return isIP(host) || /^\w[\w.-]{0,252}$/.test(host) ? host : undefined;
});

/** Every address of a host, in both families. */
export async function resolveHost(host: string): Promise<string[]> {
  if (isIP(host)) return [plainAddress(host)];
  const { lookup } = await import('node:dns/promises');
  const found = await lookup(host, { all: true }).catch((error: unknown) => {
    throw new Error(
      `the host ${host} could not be resolved (${codeOf(error)}). Check the name, or give its address`,
    );
  });
  return [...new Set(found.map(({ address }) => plainAddress(address)))];
}
