import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import grpc from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { callOnce } from '../../src/host/network/grpc-client.ts';
import { NO_CATALOG } from '../../src/input/grpc/catalog.ts';
import { CONTROL } from '../../src/input/grpc/protocol.ts';
import { protoCatalog } from '../../src/input/grpc/protos.ts';
import { endpointsSchema } from '../../src/input/grpc/spec.ts';
import { decodeJson, encodeJson } from '../../src/input/grpc/wire.ts';
import { Control } from '../../src/proxy/grpc/control.ts';
import { disruptionListener } from '../../src/proxy/grpc/index.ts';
import { startGrpcProxy } from '../../src/proxy/grpc/proxy.ts';
import { gremlins } from './gremlins.ts';
import { scratch } from './lab.ts';
import { fixture, start, succeeds } from './processes.ts';
import { until } from './wait.ts';

export const SHOP_PROTO = fixture('grpc/shop.proto');
export const TOKEN = 'a-token-for-tests';
export const [ORDER, CATALOG, UPLOAD, CHAT] = ['order', 'catalog', 'upload', 'chat'].map(
  (name) => `/shop.Shop/${name}`,
);
export const { Shop } = grpc.loadPackageDefinition(loadSync(SHOP_PROTO)).shop;

/** A server that notes each call that reaches a handler in `handled`. `chaos` is a listener to give it. */
export async function startShop(
  t,
  {
    chaos,
    interceptors = chaos ? [chaos.interceptor] : [],
    host = '127.0.0.1',
    port = 0,
    credentials = grpc.ServerCredentials.createInsecure(),
    options,
  } = {},
) {
  const server = new grpc.Server({ interceptors, ...options });
  const handled = [];
  const note = (call) => {
    const entry = {
      path: call.getPath(),
      metadata: call.metadata,
      deadline: call.getDeadline(),
      requests: 0,
      over: false,
    };
    call.on('cancelled', () => Object.assign(entry, { over: true }));
    handled.push(entry);
    return entry;
  };
  chaos?.register(server);
  server.addService(Shop.service, {
    order(call, respond) {
      note(call);
      respond(null, { text: `real ${call.request.text ?? ''}`.trim() });
    },
    catalog(call) {
      note(call);
      for (let count = 1; count <= call.request.count; count++) call.write({ count });
      call.end();
    },
    upload(call, respond) {
      const entry = note(call);
      call.on('data', () => entry.requests++).on('end', () => respond(null, { count: entry.requests }));
    },
    chat(call) {
      note(call);
      call.on('data', ({ text }) => call.write({ text })).on('end', () => call.end());
    },
  });
  const bound = await promisify(server.bindAsync).call(server, `${host}:${port}`, credentials);
  t.teardown(() => server.forceShutdown());
  return { server, handled, port: bound };
}

/** The two ways of disrupting a shop. Each resolves to the port to call, and the shop's `handled`. */
export const WAYS = {
  interceptor: (t, { proto, ...options } = {}) =>
    startShop(t, { chaos: disruptionListener({ token: TOKEN, ...options }), host: '0.0.0.0' }),
  async proxy(t, { proto = SHOP_PROTO, ...options } = {}) {
    const shop = await startShop(t);
    const catalog = proto ? protoCatalog([proto]) : NO_CATALOG;
    const control = new Control({ token: { value: TOKEN }, catalog: () => catalog, ...options });
    return {
      ...shop,
      port: await startProxy(t, shop.port, { control, listen: { host: '0.0.0.0', port: 0 } }),
    };
  },
};

export async function startProxy(t, port, options = {}) {
  const proxy = await startGrpcProxy({
    listen: { host: '127.0.0.1', port: 0 },
    upstream: { host: '127.0.0.1', port },
    ...options,
  });
  t.teardown(() => proxy.close());
  return proxy.port;
}

export function shopClient(
  t,
  port,
  { credentials = grpc.credentials.createInsecure(), host = '127.0.0.1', ...options } = {},
) {
  const client = new Shop(`${host}:${port}`, credentials, {
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_http_proxy': 0,
    ...options,
  });
  t.teardown(() => client.close());
  return client;
}

/** Makes a call of any kind, and resolves to all that came back. `count` messages go each way on a stream. */
export async function call(client, path, { count = 3, text, metadata = {}, ...options } = {}) {
  const name = path.split('/').at(-1);
  const { requestStream, responseStream } = Shop.service[name];
  const result = { replies: [], headers: false };
  const sent = new grpc.Metadata();
  for (const [key, value] of Object.entries(metadata)) sent.add(key, value);
  const take = (reply) => reply && result.replies.push(reply);
  const stream = client[name](
    ...(requestStream ? [] : [{ count, text }]),
    sent,
    options,
    ...(responseStream ? [] : [(_error, reply) => take(reply)]),
  );
  stream.on('metadata', () => Object.assign(result, { headers: true }));
  const status = new Promise((resolve) => stream.on('status', resolve));
  const drained = responseStream && once(stream.on('data', take), 'end').catch(() => {});
  if (requestStream) {
    for (let index = 1; index <= count; index++) stream.write({ text: `m${index}` });
    stream.end();
  }
  const { code, details } = await status;
  await drained;
  return { ...result, status: grpc.status[code], details };
}

/** Installs alterations as the injector does. Resolves to the function that ends them and gives the hits. */
export async function disrupt(port, endpoints, { seed = 1, lease = 60, id = `${Math.random()}` } = {}) {
  const send = async (path, value) => decodeJson(await controlCall(port, path, encodeJson(value)));
  await send(CONTROL.hold, { id, seed, lease, endpoints: endpointsSchema.parse(endpoints) });
  const renewal = setInterval(() => send(CONTROL.renew, { id }).catch(() => {}), 10_000).unref();
  return async () => {
    clearInterval(renewal);
    return (await send(CONTROL.release, { id })).hits;
  };
}

export function controlCall(port, path, request, { token = TOKEN, host = '127.0.0.1' } = {}) {
  return callOnce({ address: `${host}:${port}`, credential: token }, path, request, 60);
}

/** Writes a file, from text or as JSON, and returns its path. */
export function specFile(content, name = 'spec.yml') {
  const path = join(scratch(), name);
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

/** Debian's etcd, alone and unmodified. Resolves once it serves; `folder` lets it start again. */
export async function startEtcd(t, { port = 2379, folder = scratch(0o700) } = {}) {
  const url = `http://127.0.0.1:${port}`;
  const pid = start(t, [
    'etcd',
    `--data-dir=${folder}`,
    `--listen-client-urls=${url}`,
    `--advertise-client-urls=${url}`,
    '--heartbeat-interval=20',
    '--election-timeout=100',
  ]);
  await until('etcd serves', () => succeeds(['etcdctl', `--endpoints=${url}`, 'get', 'k']));
  return { pid, port, folder };
}

/** Starts `gremlins proxy` for gRPC, and resolves once it listens. */
export async function proxyCommand(t, upstream, ...flags) {
  const running = gremlins([
    'proxy',
    '--protocol=grpc',
    '--listen=127.0.0.1:0',
    `--upstream=127.0.0.1:${upstream}`,
    ...flags,
  ]);
  t.teardown(async () => {
    running.kill('SIGTERM');
    await running;
  });
  return { running, port: Number((await running.logged(/listening on 127.0.0.1:(\d+)/))[1]) };
}
