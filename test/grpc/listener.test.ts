import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import grpc from '@grpc/grpc-js';
import t from 'tap';
import { CONTROL } from '../../src/input/grpc/protocol.ts';
import { EMPTY } from '../../src/input/grpc/wire.ts';
import { disruptionListener, isControlCall } from '../../src/proxy/grpc/index.ts';
import { freshState } from '../helpers/gremlins.ts';
import {
  CATALOG,
  CHAT,
  call,
  controlCall,
  disrupt,
  ORDER,
  SHOP_PROTO,
  Shop,
  shopClient,
  startShop,
  TOKEN,
} from '../helpers/grpc.ts';
import { enterLab, ROOT } from '../helpers/lab.ts';

enterLab();

/** An interceptor that takes its time over each step, and notes what passes. */
function slowRecorder(seen) {
  const later = (describe) => (value, next) => {
    if (describe) seen.push(describe(value));
    setImmediate(next, value);
  };
  return ({ path }, inner) =>
    isControlCall(path)
      ? inner
      : new grpc.ServerInterceptingCall(inner, {
          start: (next) => next({ onReceiveMetadata: later(() => 'call'), onReceiveMessage: later() }),
          sendMetadata: later(),
          sendMessage: later(({ count }) => count),
          sendStatus: later(({ code }) => grpc.status[code]),
        });
}

await t.test('it chains with other interceptors on either side', async (t) => {
  const [before, after] = [[], []];
  const chaos = disruptionListener({ token: TOKEN });
  const { port } = await startShop(t, {
    chaos,
    interceptors: [slowRecorder(before), chaos.interceptor, slowRecorder(after)],
  });
  const client = shopClient(t, port);
  const under = async (alteration) => {
    before.length = after.length = 0;
    const end = await disrupt(port, [alteration]);
    const { status, replies } = await call(client, alteration.endpoint);
    await end();
    return [...replies.map(({ count }) => count), status];
  };
  t.same(
    [await under({ endpoint: ORDER, error: 'ABORTED' }), before, after],
    [['ABORTED'], ['call', 'ABORTED'], []],
  );
  t.same(
    [await under({ endpoint: CHAT, override: { count: 9 } }), before, after],
    [[9, 'OK'], ['call', 9, 'OK'], []],
  );
  const whole = ['call', 1, 2, 3, 'OK'];
  t.same([await under({ endpoint: CATALOG, delay: '5ms' }), before, after], [whole.slice(1), whole, whole]);
  t.same(
    [await under({ endpoint: CATALOG, override: { count: 9 }, afterMessages: 2 }), before],
    [
      [1, 2, 9, 'OK'],
      ['call', 1, 2, 9, 'OK'],
    ],
  );
});

await t.test('with enabled: false it passes everything, registers nothing and makes no token', async (t) => {
  const folder = freshState();
  const { port } = await startShop(t, { chaos: disruptionListener({ enabled: false }) });
  t.equal((await call(shopClient(t, port), ORDER)).status, 'OK');
  for (const path of Object.values(CONTROL))
    await t.rejects(controlCall(port, path, EMPTY), { status: 'UNIMPLEMENTED' });
  disruptionListener({ allowUnauthenticated: 'any' });
  t.notOk(existsSync(folder));
});

await t.test('a service with generated classes, added before the listener, takes overrides', async (t) => {
  const { server, port } = await startShop(t, {
    interceptors: [(...values) => chaos.interceptor(...values)],
  });
  const chaos = disruptionListener({ token: TOKEN, proto: SHOP_PROTO });
  const responseSerialize = () => {
    throw new Error('Expected argument of type shop.Reply');
  };
  server.removeService({ order: Shop.service.order });
  server.addService({ order: { ...Shop.service.order, responseSerialize } }, {});
  chaos.register(server);
  for (const override of [{}, { text: 'fake' }]) {
    const end = await disrupt(port, [{ endpoint: ORDER, override }]);
    t.same((await call(shopClient(t, port), ORDER)).replies, [override]);
    await end();
  }
  t.throws(() => chaos.register(server), /already has a disruption listener/);
  t.throws(() => disruptionListener({ enabeld: false }), /Did you mean enabled/);
});

await t.test('the entry point loads none of the daemon', async (t) => {
  const sourceOf = (file) => {
    const text = readFileSync(file, 'utf8');
    return [
      text,
      ...[...text.matchAll(/(?:from |import\(?\s?)"(\.[^"]+)"/g)].map(([, path]) =>
        sourceOf(join(file, '..', path)),
      ),
    ].join('');
  };
  const source = sourceOf(join(ROOT, 'dist/grpc.js'));
  t.match(source, '// src/proxy/grpc/listener.ts');
  t.equal(
    source.match(
      /^\/\/ (src\/(cli|run|triggers|healing\/(journal|watchdog))|faults)\b.*|load\.cjs|commander|execa/m,
    ),
    null,
  );
});
