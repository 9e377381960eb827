import * as z from 'zod';
import { VERSION } from '../../../package.ts';
import { ANSWERS, API_LIMITS, REQUESTS } from '../protocol.ts';

/** A meaning, with the schema or the media type of its body. Without either, that is a refusal's. */
type Answer = string | [meaning: string, body: z.ZodType | string];

interface Route {
  id: string;
  summary: string;
  query?: z.ZodObject;
  body?: z.ZodType;
  /** The media types of the body, if it is not JSON. */
  forms?: string[];
  answers: Record<number, Answer>;
}

const { run, healing } = ANSWERS;
const started: Route['answers'] = {
  200: ['It has ended', run],
  400: 'The request is malformed, or a parameter is wrong',
  404: 'There is no such fault. `known` lists those that there are',
  409: 'That fault is still running. `id` names its run',
  413: `The body is over ${API_LIMITS.bodyBytes} bytes`,
  422: 'The idempotency key was used for a different request',
  429: `${API_LIMITS.running} requested faults are running`,
  500: ['The fault failed', run],
  503: ['The fault was skipped: the host is halted, or there was nothing to act on', run],
};
const healed: Route['answers'] = {
  200: ['Nothing stands', healing],
  500: ['Something still stands', healing],
};

function route(id: string, summary: string, answers: Route['answers'], more?: Partial<Route>): Route {
  return { id, summary, answers: { ...answers, 401: 'The token is missing or wrong' }, ...more };
}

export const ROUTES = {
  'POST /': route('runForm', 'Run a fault, and answer when it has ended', started, {
    body: REQUESTS.form,
    forms: ['multipart/form-data', 'application/x-www-form-urlencoded'],
  }),
  'POST /v1/runs': route(
    'startRun',
    'Start a fault',
    { ...started, 202: ['It is running', run] },
    { body: REQUESTS.start },
  ),
  'GET /v1/runs/:id': route(
    'getRun',
    'Read a run, and renew its lease',
    { 200: ['The run', run], 404: 'There is no such run' },
    { query: REQUESTS.follow },
  ),
  'DELETE /v1/runs/:id': route(
    'cancelRun',
    'End a run, and answer when it is undone',
    {
      200: ['It has ended', run],
      202: ['It was still being undone after `wait`', run],
      404: 'There is no such run',
    },
    { query: REQUESTS.follow },
  ),
  'GET /v1/faults': route('listFaults', 'List what a request may name', {
    200: ['The faults', ANSWERS.faults],
  }),
  'GET /v1/status': route('getStatus', 'Show what is in force on the host', {
    200: ['The status', ANSWERS.status],
  }),
  'POST /v1/heal': route('heal', 'End every fault on the host', healed),
  'POST /v1/halt': route('halt', 'Heal, and refuse all injection until resume', healed),
  'POST /v1/resume': route('resume', 'Allow injection again', {
    200: ['Injection is allowed', ANSWERS.resumed],
  }),
  'GET /v1/events': route(
    'getEvents',
    `Read the daemon's latest ${API_LIMITS.events} events`,
    { 200: ['One event a line, as in a trace', 'application/x-ndjson'] },
    { query: REQUESTS.events },
  ),
  'GET /v1/openapi.json': route('describe', 'Read this description', {
    200: ['OpenAPI 3.1', z.looseObject({})],
  }),
  'GET /metrics': route('getMetrics', 'Read the metrics', { 200: ["Prometheus' text format", 'text/plain'] }),
};

export function describeApi(): object {
  const paths: Record<string, object> = {};
  for (const [key, each] of Object.entries<Route>(ROUTES)) {
    const [method = '', path = ''] = key.replace(':id', '{id}').split(' ');
    paths[path] = { ...paths[path], [method.toLowerCase()]: operationOf(each, path) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'gremlins', version: VERSION, description: "The API of one host's web trigger." },
    components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    security: [{ token: [] }],
    paths,
  };
}

function operationOf(
  { id, summary, query, body, forms = ['application/json'], answers }: Route,
  path: string,
): object {
  const json = (of: z.ZodType): object => z.toJSONSchema(of, { io: 'input', unrepresentable: 'any' });
  const content = (types: string[], of: z.ZodType): object =>
    Object.fromEntries(types.map((type) => [type, { schema: json(of) }]));
  const response = (answer: Answer): object => {
    const [description, given] = typeof answer === 'string' ? [answer, ANSWERS.refusal] : answer;
    return {
      description,
      content:
        typeof given === 'string' ? content([given], z.string()) : content(['application/json'], given),
    };
  };
  return {
    operationId: id,
    summary,
    parameters: [
      ...(path.includes('{id}')
        ? [{ in: 'path', name: 'id', required: true, schema: json(run.shape.id) }]
        : []),
      ...(body ? [{ in: 'header', name: 'idempotency-key', schema: json(REQUESTS.key) }] : []),
      ...Object.entries(query?.shape ?? {}).map(([name, of]) => ({ in: 'query', name, schema: json(of) })),
    ],
    requestBody: body && { required: true, content: content(forms, body) },
    responses: Object.fromEntries(
      Object.entries(answers).map(([status, answer]) => [status, response(answer)]),
    ),
  };
}
