import { isIP, SocketAddress } from 'node:net';
import { oneOrMore, parsed, wholeNumber } from '../core/validate.ts';

export interface Address {
  host: string;
  port: number;
}

export const LOOPBACK = '127.0.0.1';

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

export const portSchema = wholeNumber('a port', 1, 65_535);

/** A port, or a range of them such as `'8000-8080'`. */
export type Ports = number | string;

export const portsSchema = parsed<Ports, Ports>(
  "a port from 1 to 65535, or a range such as '8000-8080'",
  (value) => {
    const ends = (typeof value === 'string' ? value.split('-') : [value]).map(
      (end) => portSchema.safeParse(end).data,
    );
    const [low = 0, high = low] = ends;
    if (ends.length > 2 || ends.includes(undefined) || low > high) return undefined;
    return low === high ? low : `${low}-${high}`;
  },
);

export function holdsPort(ports: Ports, port: Ports): boolean {
  const [low, high = low] = `${ports}`.split('-').map(Number) as [number, number?];
  return ports === port || (Number(port) >= low && Number(port) <= high);
}

export const addressSchema = parsed<string, Address>(
  'HOST:PORT, such as 127.0.0.1:6379 or [::1]:6379',
  toAddress,
);

/** A port by itself is on loopback. */
export function toAddress(value: unknown): Address | undefined {
  const [, given, port] = /^(?:(\[.*\]|[^:]*):)?(\d{1,5})$/.exec(`${value}`.trim()) ?? [];
  const host = given ? toHost(given) : LOOPBACK;
  return host && Number(port) < 65_536 ? { host, port: Number(port) } : undefined;
}

export function showAddress({ host, port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/** For a name, an address or a range. */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){1,3}(\/\d+)?|::1(\/128)?)$/i.test(isIP(host) ? plainAddress(host) : host);
}

/** Stands for every address when bound, and for loopback when dialled. */
export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

/** One spelling for each address, as the packets carry it: no zone, and IPv4 not dressed as IPv6. */
export function plainAddress(address: string): string {
  if (!address.includes(':')) return address;
  const short = new SocketAddress({ address: address.replace(/%.*/, ''), family: 'ipv6' }).address;
  return short.replace(/^::ffff:(?=\d+\.)/, '');
}

function toHost(value: unknown): string | undefined {
  const host = typeof value === 'string' ? value.trim().replace(/^\[(.*)\]$/, '$1') : '';
  // The resolver would read a mistyped address, such as 10.0.1, as another one.
  return isIP(host) || (/^\w[\w.-]{0,252}$/.test(host) && !/^[\d.]+$/.test(host)) ? host : undefined;
}
