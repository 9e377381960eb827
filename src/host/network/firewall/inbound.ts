// iptables knows whose an arriving packet is only on a connected socket, and never on loopback. nftables looks
// the socket up, and so can drop all that comes for those that a target opens during its isolation.
import { relative } from 'node:path';
import { messageOf } from '../../../core/errors.ts';
import type { EffectContext, Lapse, PrepareContext } from '../../../core/faults/effect.ts';
import { findTool, installCommand } from '../../commands/tools.ts';
import type { Place } from '../../resources/shared-cgroup.ts';
import type { Pattern } from '../flows.ts';
import { inspectTable, readTable, runBatch } from '../nftables.ts';
import { leasedTable, matchFor } from '../shaping/nft-rules.ts';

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
/** nft looks for every cgroup below this. */
const CGROUPS = '/sys/fs/cgroup';
/** Just after `mangle`, so that no packet is counted twice. */
const PRIORITY = -149;

/** nft's commands. Where there can be none, iptables still cuts all that is sent, so that is only a warning. */
export function planInbound(
  { places, patterns, spared, duration }: Order,
  { id, log }: Pick<PrepareContext, 'id' | 'log'>,
): string[] {
  // Whoever made a cgroup chose its name, and nft has no way to escape a quote.
  const odd = places.find(({ folder }) => folder.includes('"'));
  if (odd || !findTool('nft')) {
    log.warn(
      `${LEAK}, as ${odd ? `nft cannot name ${odd.folder}` : `nft is missing: ${installCommand('nft')}`}`,
    );
    return [];
  }
  const arriving = (pattern: Pattern): string =>
    `${pattern.loopback === undefined ? '' : `iif ${pattern.loopback ? '' : '!= '}lo `}${matchFor(pattern, 'in')}`;
  const owners = places.map(
    ({ mount, folder }) =>
      `socket cgroupv2 level ${relative(mount, folder).split('/').length} "${relative(CGROUPS, folder)}"`,
  );
  const rules = [
    'meta protocol != @lease accept',
    ...spared.map((pattern) => `${arriving(pattern)} accept`),
    ...owners.flatMap((owner) => patterns.map((each) => `${arriving(each)} ${owner} counter name hit drop`)),
  ];
  return [
    ...leasedTable(tableOf(id), duration),
    `add chain ${tableOf(id)} arrivals { type filter hook input priority ${PRIORITY}; }`,
    ...rules.map((rule) => `add rule ${tableOf(id)} arrivals ${rule}`),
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
  const found = notes.dropping && (await readTable(tableOf(id)));
  if (!found) return 0;
  await runBatch('nft', [`delete table ${tableOf(id)}`], id);
  return found.packets;
}

function tableOf(effect: string): string {
  return `inet gremlins_${effect}`;
}
