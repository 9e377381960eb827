import { readProcFile } from '../proc.ts';
import { decodeAddress, listenersOf } from './sockets.ts';

export interface Socket {
  protocol: 'tcp' | 'udp';
  /** `0.0.0.0` or `::` for every address. */
  address: string;
  port: number;
  inode: string;
  /** Left out for a listener. */
  remote?: { address: string; port: number };
}

/** Every listener and connection in this network namespace that a process holds, or has yet to accept. */
export function listSockets(): Socket[] {
  const endpoint = (text: string): { address: string; port: number } => ({
    address: decodeAddress(text.slice(0, -5)),
    port: Number.parseInt(text.slice(-4), 16),
  });
  return (['tcp', 'udp'] as const).flatMap((protocol) =>
    ['', '6']
      .flatMap((family) => readProcFile(process.pid, `net/${protocol}${family}`).split('\n').slice(1))
      .flatMap((line) => {
        const [, local, far, state, , , , , , inode] = line.trim().split(/ +/);
        const isTimeWait = state === '06';
        if (!local || !far || !inode || isTimeWait) return [];
        const remote = endpoint(far);
        return [{ protocol, ...endpoint(local), inode, ...(remote.port > 0 && { remote }) }];
      }),
  );
}

export function socketsOf(pids: readonly number[], among: Socket[]): Socket[] {
  return listenersOf(pids, among);
}

export function isWildcard(address: string): boolean {
  return address === '0.0.0.0' || address === '::';
}
