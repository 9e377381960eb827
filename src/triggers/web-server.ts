import * as z from 'zod';
import { cutPeers } from '../../faults/cut-peers.ts';
import type { Trigger } from '../core/context.ts';
import { type Duration, period } from '../core/duration.ts';
import { InputError } from '../core/errors.ts';
import { faultSchema } from '../core/faults/fault.ts';
import { makeTrigger } from '../core/faults/trigger.ts';
import { options as optionsOf, parsed, refuseExtra, validate, wholeNumber } from '../core/validate.ts';
import { hostSchema, LOOPBACK } from '../input/addresses.ts';
import { readTls } from '../input/pem.ts';
import { fileSchema } from '../nodes/agents/access.ts';
import { makeAllowlist, type Offer } from '../nodes/agents/server/allowlist.ts';
import { serve } from '../nodes/agents/server/server.ts';

export interface WebServerOptions {
  /** The address to bind; `127.0.0.1` by default, and `::` for all. */
  host?: string;
  /** The paths of a PEM certificate and its key. */
  tls?: { cert: string; key: string };
  /** Serve without TLS off loopback, where others on the network can read the token. */
  plaintext?: boolean;
  /** What a request may name. By default, all that the loaded modules export, and `cutPeers`. */
  faults?: Offer;
  /** The longest `cutPeers` that a request may ask for; 10 minutes by default. */
  maxDuration?: Duration;
}

const WHERE = 'triggers.WebServerTrigger';

/** Runs the faults that HTTP requests name. @example triggers.WebServerTrigger(12321) */
export function WebServerTrigger(port: number, options: WebServerOptions = {}, ...extra: never[]): Trigger {
  refuseExtra('triggers.WebServerTrigger', extra);
  const offer = parsed<Offer, Offer>(
    'a list of names, or an object of faults (of the built-ins, only faults.cutPeers may be left uncalled)',
    (value) => (isOffer(value) ? value : undefined),
  );
  const schema = optionsOf({
    host: hostSchema.default(LOOPBACK),
    tls: optionsOf({ cert: fileSchema, key: fileSchema }).optional(),
    plaintext: z.boolean().default(false),
    faults: offer.optional(),
    maxDuration: period.default(600),
  });
  const settings = {
    port: validate(WHERE, wholeNumber('a port', 0, 65_535), port),
    ...validate(WHERE, schema, options),
  };
  const { host, tls, plaintext } = settings;
  if (tls && plaintext) throw new InputError(`${WHERE}: expected either tls or plaintext, not both`);
  if (!tls && !plaintext && !/^(127(\.\d+){3}|::1|localhost)$/i.test(host)) {
    throw new InputError(
      `${WHERE}: on ${host} the token would cross the network in the clear. Give tls: { cert, key }, or plaintext: true`,
    );
  }
  return makeTrigger({
    name: 'WebServerTrigger',
    async plan({ runtime }) {
      if (tls) readTls(tls, `${WHERE}: tls.`);
      const names = [...makeAllowlist(runtime.exports, settings.faults).keys()];
      return [`serve ${tls ? 'HTTPS' : 'HTTP'} on ${host}, port ${settings.port}`, ...names];
    },
    body: async (ctx) => serve(ctx.scope, settings),
  });
}

function isOffer(value: unknown): value is Offer {
  if (Array.isArray(value)) return value.every((name) => typeof name === 'string');
  if (typeof value !== 'object' || value === null || value instanceof Map) return false;
  return Object.values(value).every((fault) => fault === cutPeers || faultSchema.safeParse(fault).success);
}
