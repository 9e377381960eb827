import type { Socket } from 'node:net';
import { hostname } from 'node:os';
import type { ControlPath } from '../../../core/context.ts';
import { endFired } from '../../../core/faults/trigger.ts';
import type { Scope } from '../../../core/scope.ts';
import { isHalted } from '../../../healing/control.ts';
import { type Healing, heal } from '../../../healing/recovery.ts';
import { effectsInForce } from '../../../healing/status.ts';
import { ownAddresses, resolveHost } from '../../../host/network/addresses.ts';
import { isLoopback, plainAddress } from '../../../input/addresses.ts';
import { VERSION } from '../../../package.ts';
import { builtinEffect } from '../../../trace/builtins.ts';
import type { NodeStatus } from '../protocol.ts';
import type { Requests } from './requests.ts';

// What the API does to the host as a whole, apart from HTTP.

export function nodeStatus({ runtime }: Scope, requests: Requests): NodeStatus {
  return {
    host: hostname(),
    version: VERSION,
    halted: isHalted(runtime.journal.folder),
    // A link-local address means another host on each link.
    addresses: ownAddresses().filter(
      (address) => !isLoopback(address) && !/^(169\.254\.|fe80:)/.test(address),
    ),
    effects: effectsInForce(runtime.journal.folder),
    runs: requests.running.map((run) => run.summary()),
  };
}

/** As `gremlins heal`, but this daemon only ends its faults, and stays to be asked again. */
export async function healNode({ runtime, log }: Scope, requests: Requests): Promise<Healing> {
  const [healing] = await Promise.all([
    heal(runtime.journal.folder, { which: 'all', keepOwnRuns: true, effectOf: builtinEffect, log }),
    requests.cancelAll('the node was healed'),
    endFired(runtime),
  ]);
  return healing;
}

/** The caller's way in and, for a conductor that runs on this very host, its ways out to the other nodes. */
export async function controlPaths(
  socket: Socket,
  others: readonly { host: string; port: number }[] = [],
): Promise<ControlPath[]> {
  const inbound = { peer: callerOf(socket), port: socket.localPort as number };
  if (others.length === 0 || !ownAddresses().includes(inbound.peer)) return [inbound];
  const outbound = await Promise.all(
    others.map(async ({ host, port }) => {
      // The conductor has no path to a host that it cannot resolve.
      const addresses = await resolveHost(host).catch(() => []);
      return addresses.map((peer) => ({ peer, port, outbound: true }));
    }),
  );
  return [inbound, ...outbound.flat()];
}

export function callerOf({ remoteAddress }: Socket): string {
  if (!remoteAddress) throw new Error('the caller has gone');
  return plainAddress(remoteAddress);
}
