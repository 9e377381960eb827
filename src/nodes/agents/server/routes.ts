import { hash } from 'node:crypto';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type * as z from 'zod';
import type { Scope } from '../../../core/scope.ts';
import { validate } from '../../../core/validate.ts';
import { isHalted, setHalted } from '../../../healing/control.ts';
import { REQUESTS, type RunView } from '../protocol.ts';
import { type Allowlist, listAllowed, order } from './allowlist.ts';
import type { EventFeed } from './event-feed.ts';
import { callerOf, controlPaths, healNode, nodeStatus } from './host.ts';
import type { Metrics } from './metrics.ts';
import { describeApi, type ROUTES } from './openapi.ts';
import type { RequestedRun } from './requested-run.ts';
import type { Requests } from './requests.ts';

export interface Api {
  scope: Scope;
  allowlist: Allowlist;
  maxDuration: number;
  requests: Requests;
  feed: EventFeed;
  metrics: Metrics;
}

const STATUS: Record<RunView['state'], number> = {
  starting: 202,
  holding: 202,
  ok: 200,
  interrupted: 200,
  failed: 500,
  skipped: 503,
};

export function addRoutes(app: FastifyInstance, api: Api): void {
  const { scope, allowlist, requests, feed, metrics } = api;
  const { folder } = scope.runtime.journal;
  const route = (
    key: keyof typeof ROUTES,
    handler: (request: FastifyRequest, reply: FastifyReply) => unknown,
  ) => {
    const [method, url] = key.split(' ') as [string, string];
    app.route({
      method,
      url,
      handler: async (request, reply) => handler(request, reply),
    });
  };
  const runOf = (request: FastifyRequest): RequestedRun =>
    requests.find((request.params as { id: string }).id);
  const heal = async (request: FastifyRequest, reply: FastifyReply, what: string): Promise<unknown> => {
    scope.log.info(`${callerOf(request.socket)} asked to ${what}`);
    let healing: Awaited<ReturnType<typeof healNode>>;
    try {
      if (what === 'halt') setHalted(folder, true);
    } finally {
      healing = await healNode(scope, requests);
    }
    const error = healing.failed.map(({ problem }) => `not healed: ${problem}`).join('; ');
    return error ? reply.code(500).send({ error, ...healing }) : healing;
  };

  route('POST /', (request, reply) => {
    const form = validate('the form', REQUESTS.form, request.body ?? {});
    return start(api, request, reply, { ...form, wait: true });
  });
  route('POST /v1/runs', (request, reply) =>
    start(api, request, reply, validate('the body', REQUESTS.start, request.body ?? {})),
  );
  route('GET /v1/runs/:id', async (request, reply) => {
    const { after, wait = 0 } = validate('the query', REQUESTS.follow, request.query);
    const run = runOf(request);
    const hangUp = run.renew();
    if (await linger(reply, run, wait, () => run.eventCount > after)) hangUp();
    return run.view(after);
  });
  route('DELETE /v1/runs/:id', async (request, reply) => {
    const { after, wait } = validate('the query', REQUESTS.follow, request.query);
    const run = runOf(request);
    run.cancel(`${callerOf(request.socket)} cancelled it`);
    await linger(reply, run, wait, () => false);
    return reply.code(run.hasEnded ? 200 : 202).send(run.view(after));
  });
  route('GET /v1/faults', () => ({ faults: listAllowed(allowlist), maxDuration: api.maxDuration }));
  route('GET /v1/status', () => nodeStatus(scope, requests));
  route('POST /v1/heal', (request, reply) => heal(request, reply, 'heal'));
  route('POST /v1/halt', (request, reply) => heal(request, reply, 'halt'));
  route('POST /v1/resume', (request) => {
    scope.log.info(`${callerOf(request.socket)} asked to resume`);
    const wasHalted = isHalted(folder);
    setHalted(folder, false);
    return { wasHalted };
  });
  route('GET /v1/events', (request, reply) => {
    const query = validate('the query', REQUESTS.events, request.query);
    return reply.type('application/x-ndjson').send(feed.open(query.follow));
  });
  route('GET /v1/openapi.json', describeApi);
  route('GET /metrics', async (_request, reply) =>
    reply.type(metrics.registry.contentType).send(await metrics.registry.metrics()),
  );
}

async function start(
  { allowlist, maxDuration, requests }: Api,
  request: FastifyRequest,
  reply: FastifyReply,
  body: z.output<typeof REQUESTS.start>,
): Promise<unknown> {
  const { wait, lease, seed, conducts } = body;
  const key = validate('Idempotency-Key', REQUESTS.key, request.headers['idempotency-key']);
  const ordered = order(allowlist, body, maxDuration);
  const digest = (): string => hash('sha256', JSON.stringify([ordered.name, ordered.parameters, seed]));
  const run = requests.start({
    ...ordered,
    caller: callerOf(request.socket),
    spare: await controlPaths(request.socket, conducts),
    lease,
    seed,
    idempotency: key === undefined ? undefined : { key, request: digest() },
  });
  if (wait) await linger(reply, run, undefined, () => wait === 'held' && run.state === 'holding');
  if (!run.hasEnded) reply.header('location', `/v1/runs/${run.id}`);
  return reply.code(run.wasMisasked ? 400 : STATUS[run.state]).send(run.view());
}

/** Waits for the condition, the run's end or the time. Returns true if the caller hung up first. */
async function linger(
  reply: FastifyReply,
  run: RequestedRun,
  seconds: number | undefined,
  condition: () => boolean,
): Promise<boolean> {
  const stop = new AbortController();
  const timer = seconds === undefined ? undefined : setTimeout(() => stop.abort('time'), seconds * 1000);
  reply.raw.once('close', () => stop.abort('gone'));
  if (reply.raw.destroyed) stop.abort('gone');
  await run.until(condition, stop.signal);
  clearTimeout(timer);
  return stop.signal.reason === 'gone';
}
