import { readdirSync, readFileSync } from 'node:fs';
import { SocketAddress } from 'node:net';
import { endianness } from 'node:os';
import { linkOf, readProcFile, unlessGone } from '../proc.ts';

export interface Listener {
  protocol: 'tcp' | 'udp';
  /** `0.0.0.0` or `::` for every address. */
  address: string;
  port: number;
  inode: string;
}

const LISTENING = { tcp: '0A', udp: '07' };

/** The listening TCP and unconnected UDP sockets in the network namespace of a process. */
export function listenersBeside(pid: number): Listener[] {
  return (['tcp', 'udp'] as const).flatMap((protocol) =>
    ['', '6'].flatMap((family) => parseSockets(protocol, readProcFile(pid, `net/${protocol}${family}`))),
  );
}

/** Those of the listeners that these processes hold. */
export function listenersOf(pids: readonly number[], among?: Listener[]): Listener[] {
  const held = new Set(
    pids.flatMap((pid) =>
      (unlessGone(() => readdirSync(`/proc/${pid}/fd`)) ?? []).map((descriptor) =>
        linkOf(pid, `fd/${descriptor}`),
      ),
    ),
  );
  return (among ?? listenersBeside(pids[0] as number)).filter(({ inode }) => held.has(`socket:[${inode}]`));
}

export function portsOf(listeners: readonly { port: number }[]): number[] {
  return [...new Set(listeners.map(({ port }) => port))].sort((a, b) => a - b);
}

/** Whether anything listens on one of these ports. */
export function isServed({ ports }: { ports: number[] }): boolean {
  return listenersBeside(process.pid).some(({ port }) => ports.includes(port));
}

/** Whether the kernel may have chosen this port, so that a restart would get another. */
export function isEphemeral(port: number): boolean {
  const [low, high] = readFileSync('/proc/sys/net/ipv4/ip_local_port_range', 'utf8').split('\t').map(Number);
  return port >= (low as number) && port <= (high as number);
}

export function parseSockets(protocol: Listener['protocol'], table: string): Listener[] {
  return table.split('\n').flatMap((line) => {
    const [, local, , state, , , , , , inode] = line.trim().split(/ +/);
    if (state !== LISTENING[protocol] || !local || !inode) return [];
    const [address, port] = local.split(':') as [string, string];
    return [{ protocol, address: decodeAddress(address), port: Number.parseInt(port, 16), inode }];
  });
}

/** One spelling for each address, as the packets carry it: no zone, and IPv4 not dressed as IPv6. */
export function plainAddress(address: string): string {
  if (!address.includes(':')) return address;
  const short = new SocketAddress({ address: address.replace(/%.*/, ''), family: 'ipv6' }).address;
  return short.replace(/^::ffff:(?=\d+\.)/, '');
}

export function decodeAddress(hex: string): string {
  const bytes = Buffer.from(hex, 'hex');
  if (endianness() === 'LE') bytes.swap32();
  return bytes.length === 4
    ? bytes.join('.')
    : plainAddress(bytes.toString('hex').replace(/(.{4})(?!$)/g, '$1:'));
}
