import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import * as z from 'zod';
import { codeOf } from '../../core/errors.ts';
import { currentNode } from '../../core/node.ts';
import { plainAddress } from '../../input/addresses.ts';
import { askNodeNetwork } from '../node.ts';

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
  const found = await lookup(host, { all: true }).catch((error: unknown) => {
    throw new Error(
      `the host ${host} could not be resolved (${codeOf(error)}). Check the name, or give its address`,
    );
  });
  return [...new Set(found.map(({ address }) => plainAddress(address)))];
}

export function ownAddresses(): string[] {
  if (currentNode()) {
    const devices: { addr_info: { local: string }[] }[] = JSON.parse(
      askNodeNetwork(['ip', '-json', 'address']),
    );
    return devices.flatMap(({ addr_info }) => addr_info.map(({ local }) => local));
  }
  return Object.values(networkInterfaces()).flatMap((list = []) =>
    list.map(({ address }) => plainAddress(address)),
  );
}
