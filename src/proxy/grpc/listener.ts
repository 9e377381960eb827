import type { handleUnaryCall, Server, ServerInterceptingCall, ServerInterceptor } from '@grpc/grpc-js';
import * as z from 'zod';
import { type Duration, period } from '../../core/duration.ts';
import { InputError } from '../../core/errors.ts';
import { options, seedSchema, validate } from '../../core/validate.ts';
import { tokenFrom } from '../../healing/token.ts';
import { type Catalog, type Method, NO_CATALOG } from '../../input/grpc/catalog.ts';
import { CONTROL, isControlCall } from '../../input/grpc/protocol.ts';
import { protoCatalog } from '../../input/grpc/protos.ts';
import { encodeStrictly } from '../../input/grpc/serializer.ts';
import { StatusError, statusOf } from '../../input/grpc/status.ts';
import { Control } from './control.ts';
import type { Armed } from './disruption.ts';
import { DisruptedCall } from './interceptor.ts';

export interface DisruptionListenerOptions {
  /** With false, every call passes and nothing is registered. */
  enabled?: boolean;
  /** In place of `GREMLINS_TOKEN`, or the token in the state folder. */
  token?: string;
  /** Admits injectors that have no token. */
  allowUnauthenticated?: 'loopback' | 'any';
  /** When a disruption that has no lease ends. An hour by default. */
  maxDuration?: Duration;
  /** The seed of a disruption that brings none. */
  seed?: number;
  /** The services' .proto files, by which overrides are then read as canonical protobuf JSON. */
  proto?: string | readonly string[];
}

export interface DisruptionListener {
  /** For the server's `interceptors` option. */
  interceptor: ServerInterceptor;
  /** Adds the control service to the server, before or after its own services. */
  register(server: Server): void;
}

/** What grpc-js keeps of each method. It has no public way to list them. */
interface Handler {
  type: 'unary' | 'clientStream' | 'serverStream' | 'bidi';
  serialize(message: unknown): Buffer;
}

const settings = options({
  enabled: z.boolean().optional(),
  token: z.string().optional(),
  allowUnauthenticated: z.enum(['loopback', 'any']).optional(),
  maxDuration: period.optional(),
  seed: seedSchema.optional(),
  proto: z.union([z.string(), z.array(z.string())]).optional(),
});

/** The bytes that each spoofed message stands for. */
const spoofed = new WeakMap<object, Buffer>();
const spoofing = new WeakSet<Handler>();

/**
 * Lets `gremlins disrupt`, `faults.grpc` or a chaos-controller injector alter a grpc-js server's replies.
 * @example disruptionListener({ allowUnauthenticated: 'loopback' })
 */
export function disruptionListener(given: DisruptionListenerOptions = {}): DisruptionListener {
  const { enabled = true, token, proto, ...rest } = validate('disruptionListener', settings, given);
  // An interceptor that has nothing to do may return the call that it was given.
  if (!enabled) return { interceptor: (_method, call) => call as ServerInterceptingCall, register() {} };

  const protos = proto ? protoCatalog([proto].flat()) : NO_CATALOG;
  const servers: Map<string, Handler>[] = [];
  const control = new Control({
    ...rest,
    token: token === undefined ? undefined : tokenFrom(token, 'disruptionListener: token'),
    catalog: () => catalogOf(servers, protos),
  });
  const intercepted = new WeakSet<object>();

  const messageOf = ({ alteration: { endpoint, override = '{}' } }: Armed, bytes: Buffer): unknown => {
    for (const handlers of servers) allowSpoofing(handlers.get(endpoint));
    const message = Object(JSON.parse(override));
    spoofed.set(message, bytes);
    return message;
  };

  return {
    interceptor({ path, responseSerialize }, call) {
      const { current } = control;
      if (current?.covers(path)) return new DisruptedCall(call, path, current, messageOf);
      if (isControlCall(path)) intercepted.add(responseSerialize);
      return call as ServerInterceptingCall;
    },
    register(server) {
      const { handlers } = server as unknown as { handlers?: unknown };
      if (!(handlers instanceof Map)) throw new InputError('register expects a Server of @grpc/grpc-js');
      if (handlers.has(CONTROL.disrupt))
        throw new InputError('this server already has a disruption listener');
      servers.push(handlers);
      addControlService(server, control, intercepted);
    },
  };
}

function addControlService(server: Server, control: Control, intercepted: WeakSet<object>): void {
  // This server's own function, by which the interceptor shows that it runs here.
  const same = (bytes: Buffer): Buffer => bytes;
  for (const path of Object.values(CONTROL)) {
    const serve: handleUnaryCall<Buffer, Buffer> = (call, respond) => {
      try {
        control.admit(call.metadata.get('authorization')[0], call.getPeer().replace(/:\d+$/, ''));
        if (!intercepted.has(same)) {
          throw new StatusError(
            'FAILED_PRECONDITION',
            "the server has the listener but not its interceptor. Add it to the server's interceptors option",
          );
        }
        respond(null, control.serve(path, call.request));
      } catch (error) {
        if (!(error instanceof StatusError)) throw error;
        respond(statusOf(error.status, error.message));
      }
    };
    server.register(path, serve, same, same, 'unary');
  }
}

function catalogOf(servers: Map<string, Handler>[], protos: Catalog): Catalog {
  const methods = new Map<string, Method>();
  for (const [path, { type, serialize }] of servers.flatMap((handlers) => [...handlers])) {
    if (isControlCall(path)) continue;
    methods.set(path, {
      requestStream: type === 'clientStream' || type === 'bidi',
      responseStream: type === 'serverStream' || type === 'bidi',
      encode: protos.methods.get(path)?.encode ?? ((json) => encodeStrictly(serialize, json)),
    });
  }
  return { methods, complete: true };
}

/** Generated serializers take only their own classes, so a spoofed reply has to go around them. */
function allowSpoofing(handler: Handler | undefined): void {
  if (!handler || spoofing.has(handler)) return;
  spoofing.add(handler);
  const { serialize } = handler;
  handler.serialize = (message) => spoofed.get(message as object) ?? serialize(message);
}
