// iptables knows whose an arriving packet is only on a connected socket, and never on loopback. nftables looks
// the socket up, and so can drop all that comes for those that a target opens during its isolation.

import { messageOf } from '../../../core/errors.ts';
import type { EffectContext, Lapse, PrepareContext } from '../../../core/faults/effect.ts';
import { findTool, installCommand } from '../../commands/tools.ts';
import type { Place } from '../../resources/shared-cgroup.ts';
import { matchFor, type Pattern } from '../flows.ts';
import { chainScript, inspectTable, leasedTable, removeTable, runBatch, socketMatch } from '../nftables.ts';

export interface InboundNotes {
  /** Whether the table may be there. */
  dropping: boolean;
}

interface Order {
  places: Place[];
  patterns: Pattern[];
  spared: Pattern[];
  duration: number;
}

type Context = EffectContext<unknown, InboundNotes>;

const LEAK = 'sockets that the target opens from now on may still receive';
/** Just after `mangle`, so that no packet is counted twice. */
const PRIORITY = -148;

/** nft's commands. Where there can be none, iptables still cuts all that is sent, so that is only a warning. */
export function planInbound(
  { places, patterns, spared, duration }: Order,
  { id, log }: Pick<PrepareContext, 'id' | 'log'>,
): string[] {
  const odd = places.find((place) => !socketMatch(place));
  if (odd || !findTool('nft')) {
    log.warn(
      `${LEAK}, as ${odd ? `nft cannot name ${odd.folder} here` : `nft is missing: ${installCommand('nft')}`}`,
    );
    return [];
  }
  const arriving = (pattern: Pattern): string =>
    `${pattern.loopback === undefined ? '' : `iif ${pattern.loopback ? '' : '!= '}lo `}${matchFor(pattern, 'in')}`;
  const owners = places.map(socketMatch);
  const rules = [
    'meta protocol != @lease accept',
    ...spared.map((pattern) => `${arriving(pattern)} accept`),
    ...owners.flatMap((owner) => patterns.map((each) => `${arriving(each)} ${owner} counter name hit drop`)),
  ];
  return [
    ...leasedTable(tableOf(id), duration),
    ...chainScript(tableOf(id), 'arrivals', `input priority ${PRIORITY}`, rules),
  ];
}

export async function dropInbound(script: string[], ctx: Context): Promise<void> {
  if (script.length === 0) return;
  ctx.note({ dropping: true });
  await runBatch('nft', script, ctx.id).catch((error: unknown) => {
    ctx.note({ dropping: false });
    ctx.log.warn(
      `${LEAK}, as cutting those needs Linux 5.13 and nft_socket (${messageOf(error).split('\n')[0]})`,
    );
  });
}

export async function inspectInbound(script: string[], { id, notes }: Context): Promise<Lapse | undefined> {
  return notes.dropping ? inspectTable(tableOf(id), script, id) : undefined;
}

/** Returns how many packets were dropped. */
export async function admitInbound({ id, notes }: Context): Promise<number> {
  return notes.dropping ? removeTable(tableOf(id), id) : 0;
}

function tableOf(effect: string): string {
  return `inet gremlins_${effect}`;
}
