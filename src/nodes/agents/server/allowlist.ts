import { cutPeers } from '../../../../faults/cut-peers.ts';
import type { Fault } from '../../../core/context.ts';
import { formatDuration } from '../../../core/duration.ts';
import { InputError } from '../../../core/errors.ts';
import { suggest } from '../../../core/suggest.ts';
import { options, show, validate } from '../../../core/validate.ts';
import { ApiError, fullName } from '../protocol.ts';

/** All that a request can ask for. A name is only ever looked up here. */
export type Allowlist = ReadonlyMap<string, Fault | typeof cutPeers>;

/** Names of exported faults, or faults under names of the user's choice. */
export type Offer = readonly string[] | Readonly<Record<string, Fault | typeof cutPeers>>;

export function makeAllowlist(exports: ReadonlyMap<string, Fault>, offer: Offer | undefined): Allowlist {
  const whole: Allowlist = new Map<string, Fault | typeof cutPeers>([...exports, ['cutPeers', cutPeers]]);
  if (!offer) return whole;
  if (!Array.isArray(offer)) return new Map(Object.entries(offer));
  return new Map(
    offer.map((given) => {
      const name = fullName([...whole.keys()], given);
      if (name) return [name, whole.get(name) as Fault];
      throw new InputError(
        `triggers.WebServerTrigger: faults: no loaded module exports ${show(given)}. ${suggest(given, [...whole.keys()])}`,
      );
    }),
  );
}

export function listAllowed(allowlist: Allowlist): { name: string; parameters: string[] }[] {
  return [...allowlist].map(([name, entry]) => ({
    name,
    parameters: entry === cutPeers ? Object.keys(remoteCut(0).shape) : [],
  }));
}

/** The fault that a request asks for. `parameters` are the checked ones, if it takes any. */
export function order(
  allowlist: Allowlist,
  request: { fault: string; parameters?: unknown },
  maxDuration: number,
): { name: string; fault: Fault; parameters?: object } {
  const name = fullName([...allowlist.keys()], request.fault);
  if (!name) {
    const known = [...allowlist.keys()];
    const message = `there is no fault ${show(request.fault)} here. Known: ${known.join(', ') || 'none'}`;
    throw new ApiError(404, message, { known });
  }
  const entry = allowlist.get(name);
  if (entry === cutPeers) {
    const parameters = validate('parameters', remoteCut(maxDuration), request.parameters);
    return { name, fault: cutPeers.fromParameters(parameters), parameters };
  }
  const { parameters = {} } = request;
  if (!(parameters instanceof Object) || Object.keys(parameters).length > 0)
    throw new ApiError(400, `${name} takes no parameters: its module has set them`);
  return { name, fault: entry as Fault };
}

/** Picked by name, so that a parameter such as `cutSsh` is never open to a request by oversight. */
function remoteCut(maxDuration: number) {
  const { peers, duration, direction } = cutPeers.definition.parameters.shape;
  const limit = `expected at most this node's maxDuration, ${formatDuration(maxDuration)}`;
  return options({
    peers,
    duration: duration.refine((seconds: number) => seconds <= maxDuration, limit),
    direction,
  });
}
