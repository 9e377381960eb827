import type { AddressInfo, Socket } from 'node:net';
import formbody from '@fastify/formbody';
import { type FastifyInstance, type FastifyReply, type FastifyRequest, fastify } from 'fastify';
import { aborted, poll } from '../../../core/clock.ts';
import { codeOf, InputError, messageOf } from '../../../core/errors.ts';
import type { Scope } from '../../../core/scope.ts';
import { isAuthorized, openToken, type Token } from '../../../healing/token.ts';
import { LOOPBACK, showAddress } from '../../../input/addresses.ts';
import { readTls } from '../../../input/pem.ts';
import { API_LIMITS, ApiError } from '../protocol.ts';
import { makeAllowlist, type Offer } from './allowlist.ts';
import { EventFeed } from './event-feed.ts';
import { type Metrics, makeMetrics } from './metrics.ts';
import { ROUTES } from './openapi.ts';
import { Requests } from './requests.ts';
import { addRoutes } from './routes.ts';

export interface ServerSettings {
  port: number;
  host: string;
  tls?: { cert: string; key: string };
  faults?: Offer;
  maxDuration: number;
}

/** Milliseconds that a caller has to send its request. The answer may take as long as the fault does. */
const REQUEST_TIMEOUT = 30_000;
/** Seconds that the last answers have to get out when the daemon stops. */
const LAST_WORDS = 1.5;

/** Serves the API until the scope aborts. */
export async function serve(scope: Scope, settings: ServerSettings): Promise<void> {
  const { port, host, tls, maxDuration } = settings;
  const allowlist = makeAllowlist(scope.runtime.exports, settings.faults);
  const https = tls && readTls(tls, 'triggers.WebServerTrigger: tls.');
  const token = openToken();
  const requests = new Requests(scope);
  const feed = new EventFeed();
  const metrics = makeMetrics(scope.runtime.journal.folder);

  const app = fastify({
    https: https ?? null,
    bodyLimit: API_LIMITS.bodyBytes,
    requestTimeout: REQUEST_TIMEOUT,
    // A HEAD request would renew a lease, and follow events that it can never receive.
    exposeHeadRoutes: false,
    // A URL that the router cannot read comes here, and passes no hook.
    frameworkErrors(error: Partial<ApiError>, { headers }: FastifyRequest, reply: FastifyReply) {
      refuse(reply, isAuthorized(headers.authorization, token) ? error : unauthorized(reply));
      metrics.answered(reply.statusCode);
    },
  }) as unknown as FastifyInstance;
  app.server.maxConnections = API_LIMITS.connections;
  app.setReplySerializer((body) => `${JSON.stringify(body)}\n`);
  guard(app, token, metrics);
  await acceptForms(app);

  addRoutes(app, { scope, allowlist, maxDuration, requests, feed, metrics });

  const sockets = new Set<Socket>();
  app.server.on('connection', (socket: Socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
  });
  for (const listener of [requests.route, feed.add, metrics.add])
    scope.defer(scope.runtime.subscribe(listener));
  scope.defer(async () => {
    await requests.cancelAll('gremlins is stopping on this host');
    await poll(() => !requests.areAwaited, LAST_WORDS);
    feed.close();
    const hangUp = setTimeout(() => {
      for (const socket of sockets) socket.destroy();
    }, LAST_WORDS * 1000);
    await app.close();
    clearTimeout(hangUp);
  });

  // For that one name fastify would start a second server, which none of the above covers.
  await app.listen({ port, host: host === 'localhost' ? LOOPBACK : host }).catch((error: unknown) => {
    const cure =
      codeOf(error) === 'EADDRINUSE' ? 'Is another gremlins running? Stop it, or' : 'Check the host, or';
    throw new InputError(`triggers.WebServerTrigger: ${messageOf(error)}. ${cure} choose another port`);
  });
  const place = showAddress({ host, port: (app.server.address() as AddressInfo).port });
  scope.log.info(`listening on ${tls ? 'https' : 'http'}://${place}, with the token in ${token.source}`);
  await aborted(scope.signal);
}

/** The token is checked before a body is read, and before a stranger learns which routes there are. */
function guard(app: FastifyInstance, token: Token, metrics: Metrics): void {
  app.addHook('onRequest', async (request, reply) => {
    if (!isAuthorized(request.headers.authorization, token)) throw unauthorized(reply);
  });
  app.addHook('onResponse', async (_request, reply) => metrics.answered(reply.statusCode));
  app.setNotFoundHandler(() => {
    throw new ApiError(404, `there is no such route. Known: ${Object.keys(ROUTES).join(', ')}`);
  });
  app.setErrorHandler((error: Partial<ApiError>, _request, reply) => refuse(reply, error));
}

function unauthorized(reply: FastifyReply): ApiError {
  reply.headers({ 'www-authenticate': 'Bearer', connection: 'close' });
  return new ApiError(401, 'the token is missing or wrong. Send it as: Authorization: Bearer TOKEN');
}

function refuse(reply: FastifyReply, error: Partial<ApiError>): FastifyReply {
  const status = error instanceof InputError ? 400 : (error.statusCode ?? 500);
  const message =
    status === 413 ? `the body is over the limit of ${API_LIMITS.bodyBytes} bytes` : error.message;
  return reply.code(status).send({ error: message, ...error.details });
}

async function acceptForms(app: FastifyInstance): Promise<void> {
  // Many clients name a type on every POST. A heal must not be refused for its empty body.
  app.addHook('onRequest', async ({ headers }) => {
    if (!Number(headers['content-length']) && !headers['transfer-encoding']) delete headers['content-type'];
  });
  await app.register(formbody, { parser: (text) => ({ form: new URLSearchParams(text) }) });
  // Read whole, so that the one limit on bodies holds for it too.
  app.addContentTypeParser(
    'multipart/form-data',
    { parseAs: 'buffer' },
    async ({ headers }: FastifyRequest, body: Buffer) => ({
      form: await new Response(body, { headers: { 'content-type': `${headers['content-type']}` } })
        .formData()
        .catch(() => Promise.reject(new InputError('the body is not a multipart form'))),
    }),
  );
  app.addHook('preValidation', async (request) => {
    const { form } = (request.body ?? {}) as { form?: unknown };
    if (form instanceof URLSearchParams || form instanceof FormData) request.body = readForm([...form]);
  });
}

function readForm(fields: [string, unknown][]): object {
  if (fields[0]?.[0].trimStart().startsWith('{'))
    throw new InputError('the body is JSON, but was sent as a form. Add: Content-Type: application/json');
  const form = Object.fromEntries(fields);
  if (Object.keys(form).length < fields.length) throw new InputError('the form has a field twice');
  try {
    return typeof form.parameters === 'string' ? { ...form, parameters: JSON.parse(form.parameters) } : form;
  } catch (error) {
    throw new InputError(`the form: parameters: expected JSON (${messageOf(error)})`);
  }
}
