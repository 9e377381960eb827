import { hostname } from 'node:os';
import { InputError } from '../core/errors.ts';
import { parsed, validate } from '../core/validate.ts';
import { ownAddresses } from '../host/network/addresses.ts';

export interface Address {
  host: string;
  port: number;
}

/** A port by itself is on loopback. */
export const addressSchema = parsed<string, Address>(
  'HOST:PORT, such as 127.0.0.1:6379 or [::1]:6379',
  (value) => {
    const [, inBrackets, name, port] =
      /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(`${value}`.trim()) ?? [];
    return Number(port) < 65_536
      ? { host: inBrackets ?? (name || '127.0.0.1'), port: Number(port) }
      : undefined;
  },
);

/** Refuses a proxy that is its own upstream, as it would open connections without end. */
export function proxyAddresses(
  given: Record<'listen' | 'upstream', string | number>,
): Record<'listen' | 'upstream', Address> {
  const listen = validate('--listen', addressSchema, `${given.listen}`);
  const upstream = validate('--upstream', addressSchema, `${given.upstream}`);
  if (upstream.port === 0 || (listen.port === upstream.port && reaches(upstream.host, listen.host)))
    throw new InputError(`the upstream must be another server's address, got ${showAddress(upstream)}`);
  return { listen, upstream };
}

export function showAddress({ host, port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

function reaches(dialled: string, bound: string): boolean {
  const isLoopback = (host: string): boolean => /^(localhost|127\.0\.0\.1|::1?|0\.0\.0\.0)$/i.test(host);
  if (dialled === bound || (isLoopback(dialled) && isLoopback(bound))) return true;
  const isOwn = dialled.startsWith('127.') || [hostname(), ...ownAddresses()].includes(dialled);
  return isOwn && (bound === '0.0.0.0' || bound === '::');
}
