// Peers for the relay that use nghttp2 through node:http2, and frames for those that do not.
import { once } from 'node:events';
import http2 from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { NO_CATALOG } from '../../../src/input/grpc/catalog.ts';
import { Control } from '../../../src/proxy/grpc/control.ts';
import { PREFACE } from '../../../src/proxy/http2/frames.ts';
import { startProxy, TOKEN } from '../../helpers/grpc.ts';

const LARGE = { maxSendHeaderBlockLength: 2 ** 20, maxSessionMemory: 200 };
export const PATH = '/a.B/c';
export const ignore = () => {};

export async function serve(t, onStream, { port = 0, settings } = {}) {
  const server = http2.createServer({ ...LARGE, settings });
  const sessions = new Set();
  server.on('session', (session) => sessions.add(session.on('close', () => sessions.delete(session))));
  server.on('stream', (stream, ...rest) => onStream(stream.on('error', ignore), ...rest));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const stop = () => {
    server.close();
    for (const session of sessions) session.destroy();
  };
  t.teardown(stop);
  return { server, port: server.address().port, sessions, stop };
}

export async function through(t, onStream, { settings, clientSettings, ...options } = {}) {
  const upstream = await serve(t, onStream, { settings });
  const control = new Control({ token: { value: TOKEN }, catalog: () => NO_CATALOG });
  const port = await startProxy(t, upstream.port, { control, ...options });
  const client = http2.connect(`http://127.0.0.1:${port}`, { ...LARGE, settings: clientSettings });
  t.teardown(() => client.destroy());
  const open = (headers, more) =>
    client.request({ ':method': 'POST', ':path': PATH, ...headers }, more).on('error', ignore);
  return { upstream, port, client, open };
}

export function echo(stream, headers) {
  stream.respond({ 'x-echo': headers['x-echo'] ?? '' }, { waitForTrailers: true });
  stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' }));
  stream.pipe(stream);
}

export async function exchange(stream, body) {
  const seen = {};
  stream.on('response', (headers) => Object.assign(seen, { headers }));
  stream.on('trailers', (trailers) => Object.assign(seen, { trailers }));
  seen.body = await buffer(stream.end(body));
  return { ...seen, status: (seen.trailers ?? seen.headers)['grpc-status'] };
}

export function framed(message, compressed = 0) {
  const prefix = Buffer.from([compressed, 0, 0, 0, 0]);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

export function frame([type, flags, id, payload]) {
  const header = Buffer.from([0, payload.length >> 8, payload.length, type, flags, 0, 0, 0, id]);
  return Buffer.concat([header, Buffer.from(payload)]);
}

export const GREETING = Buffer.concat([PREFACE, frame([4, 0, 0, []])]);
/** The header block of a POST to the path / of the host a. */
export const REQUEST = [0x83, 0x86, 0x84, 0x01, 1, 97];
