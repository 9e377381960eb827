import { existsSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Command } from 'commander';
import { InputError, messageOf } from '../../core/errors.ts';
import { restoreOriginal } from '../../healing/files/damage.ts';
import { forgetOriginal, listOriginals, type Original } from '../../healing/files/originals.ts';
import { existingStateFolder, stateFolderPath } from '../../healing/state-folder.ts';
import { table } from '../../run/log.ts';
import { openLog, print } from '../output.ts';

interface Options {
  all?: boolean;
  forget?: boolean;
}

export function declareRestore(program: Command): void {
  program
    .command('restore')
    .description('put back what corruptFile and truncateFile took; with no argument, list it')
    .argument('[which...]', 'files, or the ids of single pieces of damage')
    .option('--all', 'every damaged file')
    .option('--forget', 'delete the saved bytes, and leave the files as they are')
    .action(restore);
}

async function restore(which: string[], { all, forget }: Options): Promise<void> {
  const folder = existingStateFolder() ?? stateFolderPath();
  const saved = await listOriginals(folder);
  if (which.length === 0 && forget && !all) throw new InputError('--forget needs a file, an id or --all');
  if (which.length === 0 && saved.length === 0) return print(`nothing to restore in ${folder}`);
  if (which.length === 0 && !all) return print(...table(saved.map((each) => [each.id, describe(each)])));

  const isNamed = (name: string, { id, file }: Original): boolean =>
    name === id || file === (existsSync(name) ? realpathSync(name) : resolve(name));
  const unknown = which.find((name) => !saved.some((each) => isNamed(name, each)));
  if (unknown !== undefined)
    throw new InputError(`nothing is saved for ${unknown} in ${folder}. For the list: gremlins restore`);
  for (const original of saved.filter((each) => all || which.some((name) => isNamed(name, each)))) {
    try {
      await (forget ? forgetOriginal(folder, original.id) : restoreOriginal(folder, original));
      print(`${forget ? 'forgot' : 'restored'}: ${describe(original)}`);
    } catch (error) {
      const cure = `To drop the saved bytes: gremlins restore --forget ${original.id}`;
      openLog({ timed: false }).error(`not restored: ${messageOf(error)}. ${cure}`);
      process.exitCode = 1;
    }
  }
}

function describe({ how, file, offset, length }: Original): string {
  return `${length} ${how === 'corrupt' ? 'corrupted' : 'cut'} at offset ${offset} of ${file}`.replace(
    ' ',
    length > 1 ? ' bytes ' : ' byte ',
  );
}
