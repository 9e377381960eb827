import type { Command } from 'commander';
import { formatDuration } from '../../core/duration.ts';
import { isHalted, lastFault, liveRuns } from '../../healing/control.ts';
import { pidOf } from '../../healing/holder.ts';
import { existingStateFolder } from '../../healing/state-folder.ts';
import { effectsInForce, type InForce } from '../../healing/status.ts';
import { table } from '../../run/log.ts';
import { clusterOption } from '../options.ts';
import { print, printJson } from '../output.ts';
import { withWholeState } from './heal.ts';
import { clusterStatus } from './on-nodes.ts';

export function declareStatus(program: Command): void {
  program
    .command('status')
    .description('show what is in force, on whom, and for how much longer')
    .option('--json', 'print an array of the effects in force')
    .addOption(clusterOption())
    .action(async ({ json, cluster }: { json?: boolean; cluster?: string }) =>
      cluster === undefined ? withWholeState(() => statusHere(json)) : clusterStatus(cluster, json),
    );
}

function statusHere(json: boolean | undefined): boolean {
  const folder = existingStateFolder();
  const effects = folder ? effectsInForce(folder) : [];
  if (json) printJson(effects);
  else
    print(...describeEffects(effects), ...(folder ? describeHost(folder) : ['no fault has taken hold yet']));
  return true;
}

export function describeEffects(effects: InForce[]): string[] {
  if (effects.length === 0) return ['nothing is in force'];
  const rows = effects.map(({ id, summary, owner, error, ...effect }) => [
    id,
    timeLeft(effect),
    String(owner ?? ''),
    error ? `${summary}: ${error}` : summary,
  ]);
  const stuck = effects.some(({ orphaned }) => orphaned)
    ? ['to end what nobody owns: gremlins heal --orphans']
    : [];
  return [...table([['ID', 'LEFT', 'OWNER', 'EFFECT'], ...rows]), ...stuck];
}

function timeLeft({ phase, orphaned, remaining }: Pick<InForce, 'phase' | 'orphaned' | 'remaining'>): string {
  if (phase === 'failed' || phase === 'unreadable') return phase;
  if (orphaned) return 'orphaned';
  if (phase !== 'holding') return phase;
  return remaining === null ? 'until stopped' : formatDuration(remaining);
}

function describeHost(folder: string): string[] {
  const last = lastFault(folder);
  const ago = last && formatDuration(Math.max(0, (Date.now() - Date.parse(last.at)) / 1000));
  const runs = liveRuns(folder).map(({ holder }) => pidOf(holder));
  return [
    last
      ? `a fault last took hold ${ago} ago, at ${last.at}: ${last.summary}`
      : 'no fault has taken hold yet',
    ...(runs.length > 0 ? [`live runs: pid ${runs.join(', ')}`] : []),
    ...(isHalted(folder) ? ['injection is halted until: gremlins resume'] : []),
  ];
}
