import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import * as z from 'zod';
import { codeOf } from '../../core/errors.ts';
import { oneOrMore, parsed } from '../../core/validate.ts';
import { plainAddress } from './sockets.ts';

export const hostSchema = parsed<string, string>('a host name or an IP address', toHost);

const peerSchema = parsed<string, string>(
  "a host name, an address or a range such as '10.0.0.0/24'",
  (value) => {
    const [, address = '', bits] =
      (typeof value === 'string' && value.trim().match(/^(.*)\/(\d{1,3})$/)) || [];
    if (bits === undefined) return toHost(value);
    const plain = isIP(address) ? plainAddress(address) : '';
    return plain && Number(bits) <= (isIP(plain) === 4 ? 32 : 128) ? `${plain}/${Number(bits)}` : undefined;
  },
);

export const peersSchema = oneOrMore(peerSchema, 'peer').describe('host names, addresses or CIDR ranges');

export const directionSchema = z
  .preprocess(
    (value: 'in' | 'out' | 'both') => (typeof value === 'string' ? value.trim().toLowerCase() : value),
    z.enum(['in', 'out', 'both']),
  )
  .optional()
  .describe("packets coming 'in', going 'out', or 'both' (the default)");

/** The addresses and ranges, in both families, that the peers stand for. */
export async function resolvePeers(peers: readonly string[]): Promise<string[]> {
  const found = await Promise.all(peers.map((peer) => (peer.includes('/') ? [peer] : resolveHost(peer))));
  return [...new Set(found.flat())];
}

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

export function ownAddresses(): string[] {
  return Object.values(networkInterfaces()).flatMap((list = []) =>
    list.map(({ address }) => plainAddress(address)),
  );
}

function toHost(value: unknown): string | undefined {
  const host = typeof value === 'string' ? value.trim().replace(/^\[(.*)\]$/, '$1') : '';
  // The resolver would read a mistyped address, such as 10.0.1, as another one.
  return isIP(host) || (/^\w[\w.-]{0,252}$/.test(host) && !/^[\d.]+$/.test(host)) ? host : undefined;
}
