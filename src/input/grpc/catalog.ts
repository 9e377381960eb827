import { InputError, messageOf } from '../../core/errors.ts';
import { suggest } from '../../core/suggest.ts';
import type { Alteration } from './spec.ts';

export interface Method {
  requestStream: boolean;
  responseStream: boolean;
  /** A reply as protobuf. Throws for JSON that is not valid for its type. */
  encode(json: string): Buffer;
}

/** What is known of a server's methods. */
export interface Catalog {
  methods: ReadonlyMap<string, Method>;
  /** Whether the server is known to have no other services. */
  complete: boolean;
}

export const NO_CATALOG: Catalog = { methods: new Map(), complete: false };

/** As `fitToMethod`, and also refuses an endpoint that is known not to exist. */
export function fitAll(alterations: readonly Alteration[], catalog: Catalog): Alteration[] {
  refuseUnknown(alterations, catalog);
  return alterations.map((alteration) => fitToMethod(alteration, catalog));
}

function refuseUnknown(alterations: readonly Alteration[], { methods, complete }: Catalog): void {
  const services = new Set([...methods.keys()].map(serviceOf));
  const unknown = alterations.find(
    ({ endpoint }) => !methods.has(endpoint) && (complete || services.has(serviceOf(endpoint))),
  );
  if (!unknown) return;
  const hint = suggest(unknown.endpoint, [...methods.keys()]).replace(/^(.{1000}).+/, '$1...');
  throw new InputError(`the ${complete ? 'server' : '.proto'} has no endpoint ${unknown.endpoint}. ${hint}`);
}

/** Checks an alteration against its method, where that is known, and fills in what follows from it. */
export function fitToMethod(alteration: Alteration, { methods }: Catalog): Alteration {
  const { endpoint, override, afterMessages } = alteration;
  const method = methods.get(endpoint);
  if (!method) return alteration;
  const fitted = { ...alteration };
  if (afterMessages) {
    fitted.counting ??= method.requestStream && !method.responseStream ? 'requests' : 'replies';
    if (!(fitted.counting === 'requests' ? method.requestStream : method.responseStream))
      throw new InputError(
        `${endpoint}: afterMessages needs a stream, and its ${fitted.counting} are not one`,
      );
  }
  try {
    if (override && override !== '{}') fitted.encoded ??= method.encode(override).toString('base64');
  } catch (error) {
    throw new InputError(`${endpoint}: the override is not valid for its reply type: ${messageOf(error)}`);
  }
  return fitted;
}

function serviceOf(endpoint: string): string {
  return endpoint.slice(0, endpoint.lastIndexOf('/'));
}
