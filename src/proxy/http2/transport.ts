// The sockets under HTTP/2.

import { connect, isIP, type Socket } from 'node:net';
import { type ConnectionOptions, checkServerIdentity, connect as connectTls } from 'node:tls';
import { codeOf, messageOf } from '../../core/errors.ts';
import type { Address } from '../../input/addresses.ts';

const GOODBYE_MS = 1000;

export function dial({ host, port }: Address, tls: ConnectionOptions | undefined): Socket {
  if (!tls) return connect(port, host);
  const name = tls.servername || host;
  return connectTls({
    ...tls,
    host,
    port,
    // An address may be on a certificate, but may not be sent as the server's name.
    servername: isIP(name) ? undefined : name,
    checkServerIdentity: (_host, certificate) => checkServerIdentity(name, certificate),
    ALPNProtocols: ['h2'],
  });
}

/** Says why the socket ended. `greeted` tells whether the peer has spoken HTTP/2. */
export function whenLost(socket: Socket, greeted: () => boolean, onLost: (reason: string) => void): void {
  socket.on('error', (error) => {
    const text = messageOf(error) || `${codeOf(error)}`;
    const tls = text.match(/:SSL routines:[^:]*:([^:]+)/)?.[1];
    onLost(tls === 'wrong version number' ? 'it does not speak TLS' : tls ? `TLS: ${tls}` : text);
  });
  for (const event of ['end', 'close'])
    socket.on(event, () =>
      onLost(
        greeted()
          ? 'it closed the connection'
          : 'it closed the connection at once. Does it expect TLS, or a client certificate?',
      ),
    );
}

/** Ending it, and reading on, lets the peer have what was written, which a reset could take from it. */
export function leave(socket: Socket): void {
  socket.end();
  setTimeout(() => socket.destroy(), GOODBYE_MS).unref();
}
