import { createHmac } from 'node:crypto';

const BASE = '/disruptionlistener.DisruptionListener/';
/** The extensions are a service of their own, so that a listener without them says so. */
const EXTENDED = '/gremlins.v1.Disruptions/';

export const CONTROL = {
  disrupt: `${BASE}Disrupt`,
  reset: `${BASE}ResetDisruptions`,
  check: `${EXTENDED}Check`,
  hold: `${EXTENDED}Hold`,
  renew: `${EXTENDED}Renew`,
  release: `${EXTENDED}Release`,
} as const;

export function isControlCall(path: string): boolean {
  return path.startsWith(BASE) || path.startsWith(EXTENDED);
}

/**
 * What the injector sends in place of the token. Whoever has bound the port receives it, and the token
 * itself would also open the web trigger, which runs faults as root.
 */
export function credentialOf(token: string): string {
  return createHmac('sha256', token).update('gremlins gRPC control').digest('hex');
}
