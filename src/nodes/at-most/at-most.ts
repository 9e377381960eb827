import { hostname } from 'node:os';
import * as z from 'zod';
import type { Context, Fault } from '../../core/context.ts';
import { type Duration, duration, formatDuration, period } from '../../core/duration.ts';
import { isAbort, messageOf, SkipError, UndoError } from '../../core/errors.ts';
import type { BuiltinFault } from '../../core/faults/define.ts';
import { faultSchema, makeFault } from '../../core/faults/fault.ts';
import type { Scope } from '../../core/scope.ts';
import { oneOrMore, options as optionsOf, refuseExtra, validate, wholeNumber } from '../../core/validate.ts';
import { fileSchema, urlSchema } from '../agents/access.ts';
import { type Entry, type Etcd, openEtcd } from './etcd.ts';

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

/**
 * Runs the fault while holding one of `n` slots in etcd, and skips it when there is none to be had.
 * @example metafaults.atMost(1, kill, { etcd: 'http://10.0.0.9:2379', key: 'gremlins/db', maxDuration: '5m' })
 */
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
    plan: async (scope) => describeSlots(scope, settings),
    body: async (ctx: Context) => withSlot(ctx.scope, settings, fault),
  }) as BuiltinFault;
}

declare module '../../core/events.ts' {
  interface Events {
    /** `atMost` took the slot with this key in etcd, or gave it back. */
    slot: { key: string; held: boolean };
  }
}

export interface SlotSettings {
  n: number;
  etcd: string[];
  key: string;
  maxDuration: number;
  margin: number;
  wait: number;
  tls: { ca?: string; cert?: string; key?: string };
}

interface Slot {
  key: string;
  lease: string;
  /** When the fault must end. Counted from before the lease was asked for, so that it errs on the safe side. */
  deadline: number;
}

/** Seconds between looks for a free slot. */
const POLL = 0.25;
/** Seconds by which the signal comes before the effects' own limit, so that no next step begins in between. */
const SLACK = 0.1;

export async function withSlot(scope: Scope, settings: SlotSettings, fault: Fault): Promise<void> {
  scope.runtime.admit();
  const etcd = openEtcd(settings.etcd, settings.tls);
  const slot = await acquire(scope, etcd, settings);
  scope.record({ type: 'slot', key: slot.key, held: true });

  const overdue = new AbortController();
  const done = new AbortController();
  const watching = watch(scope, etcd, slot, settings, overdue, done.signal).catch(() => {});
  let standing = false;
  try {
    await scope.run(fault, { signal: overdue.signal, deadline: slot.deadline + SLACK });
  } catch (error) {
    standing = error instanceof UndoError;
    if (!isAbort(error) || !overdue.signal.aborted || scope.signal.aborted) throw error;
  } finally {
    done.abort();
    await watching;
    // A node that could not be healed is still broken, and keeps its slot for as long as the lease lasts.
    if (!standing && (await release(scope, etcd, slot.lease)))
      scope.record({ type: 'slot', key: slot.key, held: false });
  }
}

export async function describeSlots(scope: Scope, settings: SlotSettings): Promise<string[]> {
  const taken = await takenSlots(openEtcd(settings.etcd, settings.tls), settings, scope.signal);
  return [
    `take one of ${settings.n} slots under ${settings.key} in etcd, of which ${taken.length} are taken now`,
  ];
}

async function acquire(scope: Scope, etcd: Etcd, settings: SlotSettings): Promise<Slot> {
  const { n, key, wait } = settings;
  const giveUp = scope.clock.now() + wait;
  for (;;) {
    const taken = await takenSlots(etcd, settings, scope.signal);
    const keys = new Set(taken.map((entry) => entry.key));
    const free = Array.from({ length: n }, (_, index) => `${key}/${index}`).filter((each) => !keys.has(each));
    const slot = taken.length < n && (await claim(scope, etcd, settings, free));
    if (slot) return slot;
    if (scope.clock.now() >= giveUp) {
      const holders = taken.length < n ? '' : `, by ${taken.map(({ value }) => value).join(', ')}`;
      throw new SkipError(
        `${n === 1 ? 'the one slot' : `all ${n} slots`} of ${key} ${n === 1 ? 'is' : 'are'} taken${holders}`,
      );
    }
    await scope.clock.sleep(POLL, scope.signal);
  }
}

async function takenSlots(etcd: Etcd, { key }: SlotSettings, signal: AbortSignal): Promise<Entry[]> {
  const entries = await etcd.list(`${key}/`, signal);
  return entries.filter((entry) => /^\d+$/.test(entry.key.slice(key.length + 1)));
}

async function claim(
  scope: Scope,
  etcd: Etcd,
  settings: SlotSettings,
  free: string[],
): Promise<Slot | undefined> {
  const { maxDuration, margin } = settings;
  const asked = scope.clock.now();
  const lease = await etcd.grant(Math.ceil(maxDuration + margin), scope.signal);
  let slot: Slot | undefined;
  try {
    for (const key of free) {
      if (!(await etcd.create({ key, value: `${hostname()} (pid ${process.pid})`, lease }, scope.signal)))
        continue;
      if (scope.clock.now() >= asked + maxDuration)
        throw new SkipError('etcd took longer than maxDuration to give a slot');
      slot = { key, lease, deadline: asked + maxDuration };
      break;
    }
  } finally {
    if (!slot) await release(scope, etcd, lease);
  }
  return slot;
}

/** Ends the fault at its deadline, and then keeps the lease alive for as long as the undo takes. */
async function watch(
  { clock, log }: Scope,
  etcd: Etcd,
  { lease, deadline }: Slot,
  { maxDuration, margin }: SlotSettings,
  overdue: AbortController,
  done: AbortSignal,
): Promise<void> {
  await clock.sleep(deadline - clock.now(), done);
  log.info(`ending the fault at its maxDuration of ${formatDuration(maxDuration)}`);
  overdue.abort();
  for (;;) {
    await clock.sleep(margin / 4, done);
    await etcd.renew(lease, done).catch(() => {});
  }
}

async function release({ log }: Scope, etcd: Etcd, lease: string): Promise<boolean> {
  try {
    await etcd.revoke(lease);
    return true;
  } catch (error) {
    log.warn(`the slot is left until its lease lapses, as ${messageOf(error)}`);
    return false;
  }
}
