import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { runProfile } from '../../src/core/faults/trigger.ts';
import { openStateFolder } from '../../src/healing/state-folder.ts';
import { listenersBeside } from '../../src/host/network/sockets.ts';
import { triggers } from '../../src/index.ts';
import { Run } from '../../src/run/run.ts';
import { scratch } from './lab.ts';
import { until } from './wait.ts';

/** Without connecting, which a server might count. */
export function listening(port) {
  return until(`port ${port} listens`, () => listenersBeside(process.pid).some((each) => each.port === port));
}

/** A server on loopback. Resolves to its port. */
export async function serve(t, onSocket) {
  const sockets = new Set();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    sockets.add(socket);
    onSocket(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

export const echo = (socket) => socket.pipe(socket);

/** Gives a socket `text()`, `chunks` and `has(text)` of what it has received, and `outcome`: 'end' or an error's code. */
export function watch(socket) {
  const chunks = [];
  const text = () => Buffer.concat(chunks).toString('latin1');
  socket.on('data', (chunk) => chunks.push(chunk));
  const outcome = new Promise((resolve) =>
    socket.on('end', () => resolve('end')).on('error', ({ code }) => resolve(code)),
  );
  const has = (wanted) => until(`${JSON.stringify(wanted)} arrives`, () => text().includes(wanted));
  return Object.assign(socket, { chunks, text, has, outcome });
}

export function dial(t, port) {
  const socket = connect({ port, host: '127.0.0.1', allowHalfOpen: true, noDelay: true });
  t.teardown(() => void socket.destroy());
  return watch(socket);
}

/** Sends the bytes, half-closes, and resolves to all that comes back. */
export async function exchange(t, port, bytes) {
  const socket = dial(t, port).end(bytes);
  await socket.outcome;
  return socket.text();
}

/**
 * Runs `triggers.Proxy` in this process. `hold(rule)` puts a rule in force, and resolves to what ends it.
 * `stop()` ends the run, and resolves to its warnings.
 */
export async function startProxy(t, options, seed = 1) {
  process.env.GREMLINS_STATE_DIR ??= join(scratch(), 'state');
  const trigger = triggers.Proxy({ listen: 0, ...options });
  const run = new Run(openStateFolder(), seed);
  const events = [];
  run.subscribe((event) => events.push(event));
  const logged = (level) => events.filter((event) => event.level === level).map(({ message }) => message);
  let root;
  const running = run.execute((scope) => {
    root = scope;
    return runProfile(scope, [trigger]);
  });
  const stop = async () => {
    run.stop('test');
    await running;
    return logged('warn');
  };
  t.teardown(stop);
  const [, port] = await until('the proxy listens', () => {
    if (run.failure) throw run.failure.error;
    return logged('info')
      .join()
      .match(/listening on 127.0.0.1:(\d+)/);
  });
  const hold = (rule) =>
    new Promise((resolve, reject) => {
      const end = new AbortController();
      const release = async () => {
        end.abort();
        await ended;
        await setImmediate();
      };
      const ended = root
        .run(trigger.inject(rule, '1h'), { signal: end.signal, onHold: () => resolve(release) })
        .catch(reject);
    });
  return { port: Number(port), events, hold, stop, warnings: () => logged('warn') };
}
