import * as z from 'zod';
import type { Context, Fault } from '../core/context.ts';
import type { BuiltinFault } from '../core/define.ts';
import { type Duration, duration, formatDuration, period } from '../core/duration.ts';
import { faultSchema, makeFault } from '../core/fault.ts';
import { oneOrMore, options as optionsOf, refuseExtra, validate, wholeNumber } from '../core/validate.ts';
import { fileSchema, urlSchema } from './nodes.ts';

export interface AtMostOptions {
  /** The client URLs of etcd's members. */
  etcd: string | readonly string[];
  /** Daemons that give the same key share the slots. */
  key: string;
  /** The fault is ended when it has run this long. */
  maxDuration: Duration;
  /** How much longer the lease lasts, for the undo of a holder that has died; 60 seconds by default. */
  margin?: Duration;
  /** How long to wait for a free slot before skipping; by default not at all. */
  wait?: Duration;
  /** Paths of PEM files: the authority that signed etcd's certificate, and this client's certificate and key. */
  tls?: { ca?: string; cert?: string; key?: string };
}

/** Runs the fault while holding one of `n` slots in etcd, and skips it when there is none to be had. */
export function atMost(n: number, fault: Fault, options: AtMostOptions, ...extra: never[]): BuiltinFault {
  refuseExtra('metafaults.atMost', extra);
  const where = 'metafaults.atMost';
  const count = z.object({ n: wholeNumber('a number of slots', 1, 1000), fault: faultSchema });
  const file = fileSchema.optional();
  const schema = optionsOf({
    etcd: oneOrMore(urlSchema, 'URL'),
    key: z.string("expected a key such as 'gremlins/db'").min(1).max(1000),
    maxDuration: period,
    margin: duration.refine((seconds) => seconds >= 2, 'expected at least 2s').default(60),
    wait: duration.default(0),
    tls: optionsOf({ ca: file, cert: file, key: file })
      .refine(({ cert, key }) => !cert === !key, 'expected cert and key together')
      .default({}),
  });
  const settings = { n: validate(where, count, { n, fault }).n, ...validate(where, schema, options) };
  return makeFault({
    name: 'atMost',
    parts: [{ fault, note: `for at most ${formatDuration(settings.maxDuration)}` }],
    plan: async (scope) => (await import('./slots.ts')).describeSlots(scope, settings),
    body: async (ctx: Context) => (await import('./slots.ts')).withSlot(ctx.scope, settings, fault),
  }) as BuiltinFault;
}
