import { accessSync, constants, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { InputError, messageOf } from '../core/errors.ts';

/** Refuses, before any work is done, an output that cannot be written or that would replace an input. */
export function checkOutput(
  option: string,
  file: string,
  inputs: readonly (string | undefined)[] = [],
): void {
  const refuse = (problem: string): InputError => new InputError(`${option} ${file}: ${problem}`);
  if (file === '') throw refuse('expected the name of a file');
  try {
    accessSync(dirname(file), constants.W_OK);
    statSync(file, { throwIfNoEntry: false });
  } catch (error) {
    throw refuse(`cannot write there (${messageOf(error)})`);
  }
  const existing = statSync(file, { throwIfNoEntry: false });
  if (existing && !existing.isFile()) throw refuse('this is not a regular file');
  for (const input of inputs) {
    if (input === undefined) continue;
    const other = statSync(input, { throwIfNoEntry: false });
    const same = existing ? other?.dev === existing.dev && other.ino === existing.ino : input === file;
    if (same) throw refuse('this would overwrite the trace. Give another name');
  }
}

/** Replaces a file in one step, so that an interruption leaves the old one or the new one. */
export function saveFile(file: string, text: string): void {
  const draft = `${file}.${Math.random().toString(36).slice(2)}.tmp`;
  try {
    writeFileSync(draft, text, { flag: 'wx' });
    renameSync(draft, file);
  } catch (error) {
    rmSync(draft, { force: true });
    throw new Error(`cannot write ${file}: ${messageOf(error)}`);
  }
}
