import { VERSION } from '../package.ts';
import { API_LIMITS } from './protocol.ts';

// For the description alone: requests are checked in routes.ts, which gives better messages.

const text = (description: string) => ({ type: 'string', description });
const flag = (description: string) => ({ type: 'boolean', description });
const list = (items: object, description?: string) => ({ type: 'array', items, description });
const object = (properties: object, description?: string, required?: string[]) => ({
  type: 'object',
  description,
  properties,
  required,
});
const time = (description: string) => ({
  oneOf: [{ type: 'number' }, { type: 'string' }],
  description: `${description}: seconds, or a string such as 250ms or 5m`,
});
const error = (description: string, more = {}) =>
  object({ error: text('What is wrong'), ...more }, description);

const summary = {
  id: text('Names the run in /v1/runs/{id}'),
  fault: text('The full name of the fault'),
  state: { type: 'string', enum: ['starting', 'holding', 'ok', 'skipped', 'failed', 'interrupted'] },
  error: text('Why it was skipped, failed or was interrupted'),
  startedAt: { type: 'string', format: 'date-time' },
  endedAt: { type: 'string', format: 'date-time' },
};
const run = (description: string) =>
  object(
    {
      ...summary,
      events: list(
        { type: 'object', additionalProperties: true },
        'As in a trace; `held` marks its taking hold',
      ),
      next: { type: 'integer', description: 'The `after` that asks for later events' },
    },
    description,
  );
const healing = {
  healed: list(object({ id: text('The effect'), summary: text('What it had done') })),
  failed: list(object({ id: text('The effect'), problem: text('Why it still stands') })),
};
const healed = { 200: object(healing, 'Nothing stands'), 500: error('Something still stands', healing) };
const refusals = {
  400: error('The request is malformed, or a parameter is wrong'),
  404: error('There is no such fault', { known: list({ type: 'string' }) }),
  409: error('That fault is still running', { id: text('Its run') }),
  413: error(`The body is over ${API_LIMITS.bodyBytes} bytes`),
  422: error('The idempotency key was used for a different request'),
  429: error(`${API_LIMITS.running} requested faults are running`),
  500: run('The fault failed'),
  503: run('The fault was skipped: the host is halted, or there was nothing to act on'),
};
const fault = text('A name from /v1/faults');
const headers = object({
  'idempotency-key': text('A retry with the same key injects nothing, and gets the same run'),
});
const params = object({ id: text('From the answer that started it') });
const after = { type: 'integer', description: 'Leave out this many events' };
const unknownRun = error('There is no such run');

function route(operationId: string, description: string, response: object, more = {}) {
  const unauthorized = error('The token is missing or wrong');
  return { operationId, summary: description, response: { ...response, 401: unauthorized }, ...more };
}

function plain(description: string, type: string) {
  return { description, content: { [type]: { schema: { type: 'string' } } } };
}

export const ROUTES = {
  'POST /': route(
    'runForm',
    'Run a fault, and answer when it has ended',
    { 200: run('It has ended'), ...refusals },
    {
      consumes: ['multipart/form-data', 'application/x-www-form-urlencoded'],
      headers,
      body: object({ fault, parameters: text("cutPeers' parameters, as JSON") }, undefined, ['fault']),
    },
  ),
  'POST /v1/runs': route(
    'startRun',
    'Start a fault',
    { 200: run('It has ended'), 202: run('It is running'), ...refusals },
    {
      headers,
      body: object(
        {
          fault,
          parameters: object(
            {
              peers: list({ type: 'string' }, 'Host names, addresses or CIDR ranges'),
              duration: time("At most the node's maxDuration"),
              direction: { type: 'string', enum: ['both', 'in', 'out'] },
            },
            'For cutPeers alone',
            ['peers', 'duration'],
          ),
          wait: {
            oneOf: [{ type: 'boolean' }, { type: 'string', enum: ['held'] }],
            description:
              'Answer at once (false, the default), once it is in force (held), or at its end (true)',
          },
          lease: time('End the fault when nobody has read the run for this long'),
          seed: { type: 'integer', description: "Decides the fault's random choices" },
          conducts: list(
            object({ host: { type: 'string' }, port: { type: 'integer' } }),
            'Other nodes, to which a caller on this host keeps its way',
          ),
        },
        undefined,
        ['fault'],
      ),
    },
  ),
  'GET /v1/runs/:id': route(
    'getRun',
    'Read a run, and renew its lease',
    { 200: run('The run'), 404: unknownRun },
    { params, querystring: object({ after, wait: time('How long to wait for a later event, or the end') }) },
  ),
  'DELETE /v1/runs/:id': route(
    'cancelRun',
    'End a run, and answer when it is undone',
    { 200: run('It has ended'), 202: run('It was still being undone after `wait`'), 404: unknownRun },
    { params, querystring: object({ after, wait: time('The longest to wait') }) },
  ),
  'GET /v1/faults': route('listFaults', 'List what a request may name', {
    200: object(
      {
        faults: list(object({ name: { type: 'string' }, parameters: list({ type: 'string' }) })),
        maxDuration: { type: 'number', description: 'In seconds' },
      },
      'The faults',
    ),
  }),
  'GET /v1/status': route('getStatus', 'Show what is in force on the host', {
    200: object(
      {
        host: text("The host's name"),
        version: text('Of gremlins'),
        halted: flag('Whether injection is refused'),
        addresses: list({ type: 'string' }, 'What other hosts may know this one by'),
        effects: list(
          { type: 'object', additionalProperties: true },
          'As gremlins status --json prints them',
        ),
        runs: list(object(summary), 'The requested faults that are running'),
      },
      'The status',
    ),
  }),
  'POST /v1/heal': route('heal', 'End every fault on the host', healed),
  'POST /v1/halt': route('halt', 'Heal, and refuse all injection until resume', healed),
  'POST /v1/resume': route('resume', 'Allow injection again', {
    200: object({ wasHalted: { type: 'boolean' } }, 'Injection is allowed'),
  }),
  'GET /v1/events': route(
    'getEvents',
    `Read the daemon's latest ${API_LIMITS.events} events`,
    { 200: plain('One event a line, as in a trace', 'application/x-ndjson') },
    { querystring: object({ follow: flag('Go on to send each event as it happens') }) },
  ),
  'GET /v1/openapi.json': route('describe', 'Read this description', { 200: object({}, 'OpenAPI 3.1') }),
  'GET /metrics': route('getMetrics', 'Read the metrics', {
    200: plain("Prometheus' text format", 'text/plain'),
  }),
};

export const DOCUMENT = {
  openapi: '3.1.0',
  info: { title: 'gremlins', version: VERSION, description: "The API of one host's web trigger." },
  components: { securitySchemes: { token: { type: 'http' as const, scheme: 'bearer' } } },
  security: [{ token: [] }],
};
