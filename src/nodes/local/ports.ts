import { once } from 'node:events';
import { connect, createServer, type ListenOptions, type Server } from 'node:net';
import { systemClock } from '../../core/clock.ts';
import { isEphemeral } from '../../host/network/sockets.ts';
import { LOOPBACK } from '../../input/addresses.ts';

const LOWEST = 10_000;
const TRIES = 1000;

/**
 * A free port that stays so until `scope` is left, also while its node is down. The kernel gives it to no
 * connection, and an abstract socket, which dies with this process, keeps other runs off it.
 */
export async function claimPort(scope: { defer(release: () => unknown): void }): Promise<number> {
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

/** Whether something comes to listen there within the time, and while it is still wanted. */
export async function awaitPort(port: number, seconds: number, isWanted: () => boolean): Promise<boolean> {
  const began = systemClock.now();
  while (isWanted()) {
    const accepts = await new Promise((resolve) => {
      // Closed gently, as a reset would end a node that does not expect errors on its sockets.
      const socket = connect(port, LOOPBACK, () => resolve(socket.end().resume().unref()));
      socket.on('error', () => resolve(false));
    });
    const waited = systemClock.now() - began;
    if (accepts || waited > seconds) return Boolean(accepts);
    await systemClock.sleep(0.004 + Math.min(waited / 20, 0.05));
  }
  return false;
}

function bind(where: ListenOptions): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy());
  return once(server.listen(where), 'listening').then(
    () => server,
    () => undefined,
  );
}
