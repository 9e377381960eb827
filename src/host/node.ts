// The network, the processes and the folder that the running effect acts on: its node's, or this host's.

import { execFileSync } from 'node:child_process';
import { resolve } from 'node:path';
import { currentNode } from '../core/node.ts';
import { requireTool } from './commands/tools.ts';
import { isAlive } from './proc.ts';

/** A process whose namespaces are the node's. For a node that is gone, a number that no process has. */
export function nodePid(): number {
  const anchor = currentNode()?.anchor;
  return anchor ? (isAlive(anchor) ? anchor.pid : -1) : process.pid;
}

/** A node that is gone has taken its rules and devices with it, so an undo gets an empty network. */
export function inNodeNetwork(command: readonly string[]): string[] {
  const pid = nodePid();
  if (pid === process.pid) return [...command];
  const enter =
    pid < 0 ? [requireTool('unshare'), '--net'] : [requireTool('nsenter'), `--net=/proc/${pid}/ns/net`];
  return [...enter, '--', ...command];
}

/** For what the kernel shows only to a process in that network, where no promise can be returned. */
export function askNodeNetwork([name = '', ...values]: string[], input?: string): string {
  const [program = '', ...rest] = inNodeNetwork([requireTool(name), ...values]);
  return execFileSync(program, rest, { input, encoding: 'utf8', stdio: 'pipe', timeout: 30_000 });
}

export function nodePath(path = '.'): string {
  return resolve(currentNode()?.folder ?? '.', path);
}
