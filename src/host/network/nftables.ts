import { messageOf } from '../../core/errors.ts';
import type { Lapse } from '../../core/faults/effect.ts';
import { runTool } from '../commands/tools.ts';
import { withLease } from './shaping/nft-rules.ts';

export async function runBatch(tool: 'ip' | 'tc' | 'nft', lines: string[], effect: string): Promise<void> {
  if (lines.length === 0) return;
  await runTool([tool, tool === 'nft' ? '--file' : '-batch', '-'], {
    input: `${lines.join('\n')}\n`,
    effect,
  });
}

/** `table` is with its family, as in `inet gremlins_ID`. Undefined when there is none. */
export async function readTable(
  table: string,
): Promise<{ packets: number; rules: number; leased: boolean } | undefined> {
  const text = await runTool(['nft', '--json', 'list', 'table', ...table.split(' ')]).catch(
    (error: unknown) => {
      if (!/No such file or directory/.test(messageOf(error))) throw error;
    },
  );
  if (!text) return undefined;
  const items: { counter?: { packets: number }; rule?: object; set?: { elem?: unknown[] } }[] =
    JSON.parse(text).nftables;
  return {
    packets: items.find(({ counter }) => counter)?.counter?.packets ?? 0,
    rules: items.filter(({ rule }) => rule).length,
    leased: items.some(({ set }) => set?.elem),
  };
}

/** Whether all that the script made of the table is there. */
export async function isIntact(table: string, script: string[]): Promise<boolean> {
  const found = await readTable(table);
  return (
    found?.leased === true && found.rules === script.filter((line) => line.startsWith('add rule')).length
  );
}

export async function inspectTable(
  table: string,
  script: string[],
  effect: string,
): Promise<Lapse | undefined> {
  if (await isIntact(table, script)) return undefined;
  return {
    reason: 'another program changed the firewall',
    // One transaction. Adding the table first lets it be deleted whether or not it is there.
    mend: (remaining) =>
      runBatch(
        'nft',
        [`add table ${table}`, `delete table ${table}`, ...withLease(script, remaining)],
        effect,
      ),
  };
}
