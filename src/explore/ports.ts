import { once } from 'node:events';
import { createServer, type ListenOptions, type Server } from 'node:net';
import type { Scope } from '../core/scope.ts';
import { isEphemeral } from '../host/network/sockets.ts';

export const LOOPBACK = '127.0.0.1';
const LOWEST = 10_000;
const TRIES = 1000;

/**
 * A free port that stays so until `scope` is left, also while its node is down. The kernel gives it to no
 * connection, and an abstract socket, which dies with this process, keeps other runs off it.
 */
export async function claimPort(scope: Scope): Promise<number> {
  for (let tries = 0; tries < TRIES; tries++) {
    const port = LOWEST + Math.floor(Math.random() * (65_536 - LOWEST));
    // Some hosts make every port ephemeral.
    if (isEphemeral(port) && tries < TRIES / 2) continue;
    const claim = await bind({ path: `\0gremlins-port-${port}` });
    const trial = claim && (await bind({ host: LOOPBACK, port }));
    if (trial) {
      await once(trial.close(), 'close');
      scope.defer(() => claim.close());
      return port;
    }
    claim?.close();
  }
  throw new Error(`found no free port on ${LOOPBACK}`);
}

function bind(where: ListenOptions): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy());
  return once(server.listen(where), 'listening').then(
    () => server,
    () => undefined,
  );
}
