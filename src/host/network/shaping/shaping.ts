// Loss, delay and rate limits. The host's own devices and their qdiscs are never changed: an nftables hook
// diverts the chosen packets through a veth pair of the effect's own, which has the qdisc and hands them back.

import { setTimeout } from 'node:timers/promises';
import { allFinished, messageOf } from '../../../core/errors.ts';
import type { Measures } from '../../../core/events.ts';
import type { Effect, EffectContext, Lapse } from '../../../core/faults/effect.ts';
import { helperEnded } from '../../commands/helpers.ts';
import { giveBack, turnOn } from '../../kernel-settings.ts';
import { enter, leave, requireInside, requireOccupied } from '../../resources/shared-cgroup.ts';
import { inspectNames } from '../addresses.ts';
import { requirePrivilege } from '../firewall/firewall.ts';
import { patternsFor } from '../flows.ts';
import {
  countPackets,
  deleteTables,
  inspectTable,
  replaceTable,
  requireIntact,
  runBatch,
} from '../nftables.ts';
import { socketsAround } from '../traffic.ts';
import type { TrafficSelector } from '../traffic-selector.ts';
import { makeDevices, removeDevices, requireSameDevices } from './devices.ts';
import { type Notes, prepare, rulesOf, type State, type Treatment } from './plan.ts';

type Context = EffectContext<State, Notes>;

/** Loses or queues packets. Its faults share one kind, so that they see each other's stages and settings. */
export const shaping: Effect<TrafficSelector & Treatment, State, Notes> = {
  kind: 'shape-traffic',
  namespaces: ['net', 'pid'],
  prepare,
  apply,
  verify,
  inspect,
  watch,
  revert,
};

async function apply(state: State, ctx: Context): Promise<void> {
  const { scripts, settings, ruleset } = state;
  for (const place of ruleset.places) enter(place, ctx.id);
  turnOn(settings);
  await makeDevices(state, ctx.id);
  ctx.note({ diverting: true });
  await runBatch('nft', [...scripts.nft, ...(scripts.tags ?? [])], ctx.id).catch((error: unknown) => {
    throw new Error(
      `${messageOf(error).split('\n')[0]}. This fault needs Linux 5.16 or later; see: gremlins doctor`,
    );
  });
}

async function verify({ table, scripts, ruleset }: State): Promise<void> {
  ruleset.places.forEach(requireInside);
  await requireIntact(`netdev ${table}`, scripts.nft);
}

async function inspect(state: State, ctx: Context): Promise<Lapse | undefined> {
  const { table, scripts, ruleset, names } = state;
  await requireOccupied(
    ruleset.places,
    ctx,
    () => 'A process that takes its place is hit only on the same ports',
  );
  await requireSameDevices(state, ruleset, ctx.id);
  const mend = async (remaining: number): Promise<void> => {
    await replaceTable(`netdev ${table}`, scripts.nft, remaining, ctx.id);
    if (scripts.tags?.length) await replaceTable(`inet ${table}`, scripts.tags, remaining, ctx.id);
  };
  const follow = (peers: string[], remaining: number): Promise<void> => {
    const patterns = patternsFor({ ...ruleset, peers, sockets: socketsAround(ruleset.places) });
    Object.assign(scripts, rulesOf(Object.assign(ruleset, { peers, patterns })));
    return mend(remaining);
  };
  const moved = await inspectNames(names, ruleset.peers ?? [], follow);
  const lapse =
    (await inspectTable(`netdev ${table}`, scripts.nft, ctx.id)) ??
    (scripts.tags?.length ? await inspectTable(`inet ${table}`, scripts.tags, ctx.id) : undefined);
  return moved ?? (lapse && { ...lapse, mend });
}

/** The packets of a relay that dies are lost. */
async function watch(_state: State, ctx: Context): Promise<void> {
  throw new Error(`the relay died (${await helperEnded(ctx.id)}), so the delay was ended`);
}

async function revert(state: State, ctx: Context): Promise<Measures> {
  requirePrivilege();
  const { table, scripts } = state;
  const { diverting } = ctx.notes;
  const tables = [`netdev ${table}`, ...(scripts.tags?.length ? [`inet ${table}`] : [])];
  const packets = diverting ? await drainQueues(state, ctx.id) : 0;
  // Side by side, as the kernel takes a grace period over each.
  await allFinished([diverting && deleteTables(tables, ctx.id), removeDevices(state, ctx.id)]);
  for (const place of state.ruleset?.places ?? []) await leave(place, ctx.id);
  giveBack(state.settings, ctx);
  return { packets };
}

/** Lets no more packets enter, and has those that wait delivered. Returns how many were hit in all. */
async function drainQueues({ table, drain }: State, effect: string): Promise<number> {
  const count = async (): Promise<number> => (await countPackets(`netdev ${table}`)) ?? 0;
  const packets = await count();
  if (drain === 0 || packets === 0) return packets;
  // Another healer may have removed the table by now.
  await runBatch('nft', [`flush set netdev ${table} lease`], effect).catch(() => {});
  await setTimeout(drain * 1000);
  return count();
}
