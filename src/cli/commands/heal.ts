import { existsSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { InputError, messageOf } from '../../core/errors.ts';
import { isHalted, setHalted } from '../../healing/control.ts';
import { isJournalStale, listEntries, readJournal, removeEntry } from '../../healing/entry.ts';
import { heal, isOrphan } from '../../healing/recovery.ts';
import {
  existingStateFolder,
  openStateFolder,
  SYSTEM_FOLDER,
  stateFolderPath,
} from '../../healing/state-folder.ts';
import { describeMeasures } from '../../run/log.ts';
import { builtinEffect } from '../../trace/builtins.ts';
import { SIGNALS } from '../operator.ts';
import { clusterOption } from '../options.ts';
import { openLog, print } from '../output.ts';
import { clusterHeal, clusterResume } from './on-nodes.ts';

export function declareHeal(program: Command): void {
  program
    .command('heal')
    .description('end every fault now, and stop live runs')
    .option('--orphans', 'take only effects whose owner is dead or overdue')
    .addOption(
      new Option(
        '--forget <id>',
        'drop an entry that cannot be healed, once you have undone it by hand',
      ).conflicts('orphans'),
    )
    .addOption(clusterOption().conflicts(['orphans', 'forget']))
    .action(
      async ({ orphans, forget, cluster }: { orphans?: boolean; forget?: string; cluster?: string }) => {
        if (cluster !== undefined) return clusterHeal(cluster, 'heal');
        return forget ? forgetEntry(forget) : withWholeState(() => healHere(orphans ? 'orphans' : 'all'));
      },
    );
  program
    .command('halt')
    .description('heal, then refuse all injection, across restarts and reboots, until resume')
    .addOption(clusterOption())
    .action(async ({ cluster }: { cluster?: string }) =>
      cluster === undefined ? withWholeState(halt) : clusterHeal(cluster, 'halt'),
    );
  program
    .command('resume')
    .description('allow injection again after halt')
    .addOption(clusterOption())
    .action(async ({ cluster }: { cluster?: string }) =>
      cluster === undefined ? resume() : clusterResume(cluster),
    );
}

/** Exits 3 unless `work` succeeds and no state folder that may hold faults was out of reach. */
export async function withWholeState(work: () => boolean | Promise<boolean>): Promise<void> {
  const log = openLog({ timed: false });
  try {
    process.exitCode = (await work()) ? 0 : 3;
    // Somebody who forgot sudo has looked at a folder of their own, while root's faults may stand.
    if (process.env.GREMLINS_STATE_DIR || stateFolderPath() === SYSTEM_FOLDER || !existsSync(SYSTEM_FOLDER))
      return;
    log.error(
      `that is only your own state. Root's faults are in ${SYSTEM_FOLDER}: use sudo, or set GREMLINS_STATE_DIR=${stateFolderPath()}`,
    );
  } catch (error) {
    log.error(messageOf(error));
  }
  process.exitCode = 3;
}

async function healHere(which: 'orphans' | 'all'): Promise<boolean> {
  const log = openLog({ timed: false });
  const folder = existingStateFolder();
  // An undo that has begun is finished, whatever happens to the terminal.
  for (const signal of SIGNALS) process.on(signal, () => log.warn('still healing'));
  const { healed, failed } = folder
    ? await heal(folder, { which, effectOf: builtinEffect, log })
    : { healed: [], failed: [] };
  print(...healed.map(({ summary, measures }) => `healed: ${summary}${describeMeasures(measures)}`));
  for (const { problem } of failed) log.error(`not healed: ${problem}`);
  if (isJournalStale())
    log.warn(`the journal in ${folder} cannot be written, so it still lists what was healed`);
  if (healed.length + failed.length === 0) print(`nothing to heal in ${stateFolderPath()}`);
  return failed.length === 0;
}

async function halt(): Promise<boolean> {
  let healed: boolean;
  try {
    setHalted(openStateFolder(), true);
  } finally {
    healed = await healHere('all');
  }
  print('injection is halted until: gremlins resume');
  return healed;
}

function resume(): void {
  const folder = existingStateFolder();
  const halted = folder !== undefined && isHalted(folder);
  if (halted) setHalted(folder, false);
  print(halted ? 'injection is allowed again' : `injection was not halted in ${stateFolderPath()}`);
}

function forgetEntry(id: string): void {
  const folder = existingStateFolder();
  const found = folder && listEntries(folder).find((entry) => entry.id === id);
  if (!found) throw new InputError(`--forget: there is no entry ${id}. For the ids, see: gremlins status`);
  if (readJournal(folder).entries.some((entry) => entry.id === id && !isOrphan(entry))) {
    throw new InputError(`--forget: ${id} has a live owner. End it with: gremlins heal`);
  }
  if (!removeEntry(found, true)) throw new Error(`cannot remove ${found.file}. Is its folder read-only?`);
  print(`forgot ${id}; nothing was undone`);
}
