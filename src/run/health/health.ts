import type { Context } from '../../core/context.ts';
import { blueprintOf } from '../../core/faults/fault.ts';
import { remember } from '../../core/faults/recall.ts';
import { argumentArray, parsed } from '../../core/validate.ts';
import { showCommand } from '../../host/commands/launch.ts';
import { findProgram } from '../../host/commands/tools.ts';
import { toAddress } from '../../input/addresses.ts';

/**
 * A function, an argument array, an HTTP URL, or a TCP address such as `'db:5432'`. A function says that
 * the system is unhealthy by throwing, or by returning a falsy value other than `undefined`.
 */
export type HealthCheck = ((ctx: Context) => unknown) | readonly string[] | string | URL;

export type Health = {
  /** Its name in logs and traces. */
  label: string;
  /** The form that a trace may hold. */
  shareable?: string | string[];
  /** For one that has no such form: the key under which a replay finds it. */
  recall?: string;
} & (
  | { kind: 'function'; code: (ctx: Context) => unknown }
  | { kind: 'command'; command: string[] }
  | { kind: 'http'; url: URL }
  | { kind: 'tcp'; host: string; port: number }
);

/** Seconds that one try may take. */
export const DEFAULT_TIMEOUT = 5;

const formSchema = parsed<HealthCheck, Health>(
  "a function, an argument array, a URL such as 'http://db:8080/health', or an address such as 'db:5432'",
  (value): Health | undefined => {
    if (typeof value === 'string' || value instanceof URL) return fromAddress(String(value).trim());
    if (typeof value === 'function') {
      if (blueprintOf(value as never) || 'definition' in value) return undefined;
      const named = value.name !== '' && value.name !== 'check';
      return { kind: 'function', label: named ? value.name : 'health', code: value as () => unknown };
    }
    const command = argumentArray.safeParse(value).data;
    return command && { kind: 'command', label: showCommand(command), shareable: command, command };
  },
);

export const healthSchema = formSchema.transform(
  (health): Health =>
    health.shareable ? health : Object.assign(health, { recall: remember(`health ${health.label}`, health) }),
);

/** A mistyped program would otherwise look like a system that is down. */
export function requireRunnable(health: Health): void {
  if (health.kind !== 'command') return;
  const program = health.command[0] as string;
  if (!findProgram(program, process.env.PATH ?? '', process.cwd()))
    throw new Error(`the health check's program ${program} was not found, or is not executable`);
}

function fromAddress(text: string): Health | undefined {
  const href = text.includes('://') ? text : `tcp://${text}`;
  if (!URL.canParse(href)) return undefined;
  const url = new URL(href);
  if (url.protocol === 'http:' || url.protocol === 'https:') {
    // A password or a query may be a token.
    const label = url.origin + url.pathname;
    return { kind: 'http', label, shareable: label === url.href ? label : undefined, url };
  }
  const address = url.href.replace(/\/$/, '') === `tcp://${url.host}` && url.port && toAddress(url.host);
  return address && address.port > 0
    ? { kind: 'tcp', label: url.host, shareable: url.host, ...address }
    : undefined;
}
