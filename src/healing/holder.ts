import { current, EXITING, readProcess } from '../host/proc.ts';
import { bootId, ownNamespaces } from '../host/self.ts';

/** A process that answers for something in the state folder: `BOOT-PIDNAMESPACE-PID-START`, fit for a file name. */
export type Holder = string;

let own: Holder | undefined;

export function ownHolder(): Holder {
  own ??= [bootId().slice(0, 8), ownNamespaces().pid, process.pid, readProcess(process.pid)?.start].join('-');
  return own;
}

export function pidOf(holder: Holder): number {
  return Number(holder.split('-')[2]);
}

export function isFromThisBoot(holder: Holder): boolean {
  return holder.split('-')[0] === ownHolder().split('-')[0];
}

/** False for one in another pid namespace, as there is no telling from here. */
export function isDead(holder: Holder): boolean {
  if (!isFromThisBoot(holder)) return true;
  const [, namespace, pid, start] = holder.split('-');
  if (namespace !== ownHolder().split('-')[1]) return false;
  const found = current({ pid: Number(pid), start: Number(start) });
  return !found || (found.flags & EXITING) !== 0;
}
