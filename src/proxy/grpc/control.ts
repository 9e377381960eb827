import * as z from 'zod';
import { systemClock } from '../../core/clock.ts';
import { InputError, messageOf } from '../../core/errors.ts';
import { chooseSeed } from '../../core/random.ts';
import { options, validate } from '../../core/validate.ts';
import { isAuthorized, openToken, type Token } from '../../healing/token.ts';
import { isLoopback } from '../../input/addresses.ts';
import { type Catalog, fitAll } from '../../input/grpc/catalog.ts';
import { CONTROL, credentialOf } from '../../input/grpc/protocol.ts';
import { endpointsSchema, settledSchema } from '../../input/grpc/spec.ts';
import { StatusError } from '../../input/grpc/status.ts';
import { decodeBase, decodeJson, EMPTY, encodeJson, type Standing } from '../../input/grpc/wire.ts';
import { Disruption } from './disruption.ts';

export interface ControlOptions {
  /** By default the one that the web trigger uses. */
  token?: Token;
  allowUnauthenticated?: 'loopback' | 'any';
  /** Seconds after which a disruption that has no lease ends. */
  maxDuration?: number;
  /** The seed of a disruption that brings none. */
  seed?: number;
  catalog(): Catalog;
  log?(message: string): void;
}

const HOUR = 3600;
const MAX_NESTING = 64;
/** Hits stay readable for this many ended disruptions, for injectors that come to ask late. */
const REMEMBERED = 16;

const idSchema = z.string().min(1).max(64);
const named = options({ id: idSchema });
const leased = options({
  id: idSchema,
  seed: z.int(),
  lease: z.number().positive().max(60),
  endpoints: settledSchema,
});

/** The disruption in force on one server or proxy, and the control service that changes it. */
export class Control {
  current: Disruption | undefined;
  readonly #options: ControlOptions;
  /** The token, and the credential that our injector makes of it. */
  readonly #secrets: Token[];
  readonly #ended = new Map<string, number[]>();
  #holder: { id: string; lease: number } | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(given: ControlOptions) {
    this.#options = given;
    // A server that admits anybody may have no folder in which to keep a token.
    const token = given.allowUnauthenticated === 'any' ? undefined : (given.token ?? openToken());
    this.#secrets = token ? [token, { ...token, value: credentialOf(token.value) }] : [];
  }

  /** Throws unless the caller may use the control service. */
  admit(authorization: unknown, address: string): void {
    const { allowUnauthenticated: open } = this.#options;
    if (open === 'any' || (open === 'loopback' && isLoopback(address))) return;
    if (this.#secrets.some((secret) => isAuthorized(authorization, secret))) return;
    throw new StatusError(
      'UNAUTHENTICATED',
      "control calls need the listener's token, as the metadata authorization: Bearer TOKEN",
    );
  }

  /** Serves a control call that was admitted. Throws a `StatusError`, with nothing changed. */
  serve(path: string, request: Buffer): Buffer {
    try {
      if (path === CONTROL.disrupt) return this.#disrupt(request);
      if (path === CONTROL.check || path === CONTROL.hold) return this.#hold(request, path === CONTROL.hold);
      if (path === CONTROL.renew || path === CONTROL.release)
        return this.#follow(request, path === CONTROL.renew);
    } catch (error) {
      throw error instanceof StatusError ? error : new StatusError('INVALID_ARGUMENT', messageOf(error));
    }
    if (path !== CONTROL.reset)
      throw new StatusError('UNIMPLEMENTED', 'the control service has no such method');
    this.end('it was reset');
    return EMPTY;
  }

  begin(disruption: Disruption): void {
    this.#refuseSecond();
    this.current = disruption;
  }

  end(why?: string): void {
    const { current } = this;
    if (!current) return;
    clearTimeout(this.#timer);
    this.current = undefined;
    current.end();
    if (this.#holder) this.#ended.set(this.#holder.id, current.hits);
    if (this.#ended.size > REMEMBERED) this.#ended.delete(this.#ended.keys().next().value as string);
    this.#holder = undefined;
    const calls = current.hits.reduce((sum, hits) => sum + hits, 0);
    if (why) this.#options.log?.(`the disruption ended after ${calls} calls, as ${why}`);
  }

  /** The base protocol accepts endpoints that the server lacks, so only their form is checked. */
  #disrupt(request: Buffer): Buffer {
    const { maxDuration = HOUR, seed = chooseSeed(), catalog } = this.#options;
    const endpoints = decodeBase(request).endpoints.flatMap(({ targetEndpoint: endpoint, alterations }) =>
      (alterations.length > 0 ? alterations : [undefined]).map((each) => ({
        endpoint,
        error: each?.errorToReturn,
        override: each?.overrideToReturn,
        queryPercent: each?.queryPercent,
      })),
    );
    const spec = validate('Disrupt', z.object({ alterations: endpointsSchema }), {
      alterations: endpoints,
    });
    this.begin(new Disruption(spec.alterations, seed, catalog()));
    this.#endAt(systemClock.now() + maxDuration, 'its longest duration has passed');
    this.#options.log?.(`a disruption began, with no lease and the seed ${seed}`);
    return EMPTY;
  }

  #hold(request: Buffer, install: boolean): Buffer {
    const { id, seed, lease, endpoints } = validate(
      'the specification',
      leased,
      shallow(decodeJson(request)),
    );
    const catalog = this.#options.catalog();
    const disruption = new Disruption(fitAll(endpoints, catalog), seed, catalog);
    this.#refuseSecond();
    if (install) {
      this.begin(disruption);
      this.#holder = { id, lease };
      this.#renew(lease);
      this.#options.log?.('a disruption began, under a lease');
    }
    return encodeJson({ held: install } satisfies Standing);
  }

  /** An id names one injector's disruption, so that neither call can touch another's. */
  #follow(request: Buffer, renew: boolean): Buffer {
    const { id } = validate('the request', named, decodeJson(request));
    if (this.#holder?.id === id) {
      if (renew) this.#renew(this.#holder.lease);
      else this.end('its injector released it');
    }
    const held = this.#holder?.id === id;
    return encodeJson({ held, hits: held ? undefined : this.#ended.get(id) } satisfies Standing);
  }

  #renew(lease: number): void {
    this.#endAt(systemClock.now() + lease, 'its injector has gone silent');
  }

  /** In steps, as Node's timers cannot reach a month. */
  #endAt(time: number, why: string): void {
    clearTimeout(this.#timer);
    const left = time - systemClock.now();
    if (left <= 0) this.end(why);
    else this.#timer = setTimeout(() => this.#endAt(time, why), Math.min(left, HOUR) * 1000).unref();
  }

  #refuseSecond(): void {
    if (this.current) throw new StatusError('ALREADY_EXISTS', 'another disruption is in force');
  }
}

/** The schema of conditions recurses. */
function shallow(value: unknown, depth = 0): unknown {
  if (depth > MAX_NESTING)
    throw new InputError(`the specification is nested deeper than ${MAX_NESTING} levels`);
  if (typeof value === 'object' && value) for (const part of Object.values(value)) shallow(part, depth + 1);
  return value;
}
