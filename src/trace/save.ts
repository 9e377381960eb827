import { accessSync, constants, readdirSync, realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { InputError, messageOf } from '../core/errors.ts';
import { readForeignFile, writeAtomically } from '../host/files.ts';
import { linkOf, listProcesses, readProcFile, unlessGone } from '../host/proc.ts';
import { OWN_NAME } from '../host/self.ts';
import { writeJson } from '../input/json.ts';

/** How each kind of output begins. */
const KINDS = {
  trace: { name: 'trace', begins: /^[^\n]{0,64}"gremlins-trace"/ },
  junit: { name: 'JUnit report', begins: /^\s*(<\?xml[^>]*>\s*)?<testsuites?[\s>]/ },
  page: {
    name: 'report of gremlins',
    begins: /^<!doctype html>.*content="default-src 'none'; style-src 'unsafe-inline'/s,
  },
};

type Kind = keyof typeof KINDS;

/** An output may replace an earlier one, but not the module that a slip of the shell put after its option. */
export function checkReplaceable(option: string, file: string, kind: Kind): void {
  const { name, begins } = KINDS[kind];
  const head = unlessGone(() => (statSync(file).isFile() ? readForeignFile(file, 512)?.bytes : undefined));
  if (head?.length && !begins.test(new TextDecoder().decode(head)))
    throw new InputError(
      `${option} ${file}: this would overwrite a file that is no ${name}. Give another name`,
    );
  if (head && kind === 'trace') refuseOtherWriters(option, file);
}

/** `own` is this process's descriptor of it. Each run opens the file and then looks, so one of two is sure to see the other. */
export function refuseOtherWriters(option: string, file: string, own?: number): void {
  const real = realpathSync(file);
  const node = linkOf(process.pid, 'exe');
  for (const { pid, comm } of listProcesses()) {
    if (comm !== OWN_NAME && linkOf(pid, 'exe') !== node) continue;
    const writes = (descriptor: string): boolean =>
      !(pid === process.pid && Number(descriptor) === own) &&
      linkOf(pid, `fd/${descriptor}`) === real &&
      /^flags:\s*\d*[12]$/m.test(readProcFile(pid, `fdinfo/${descriptor}`));
    if (unlessGone(() => readdirSync(`/proc/${pid}/fd`))?.some(writes))
      throw new InputError(`${option} ${file}: a live run (pid ${pid}) is writing it. Give another name`);
  }
}

/** Refuses, before any work is done, an output that cannot be written or that would replace something else. */
export function checkOutput(
  option: string,
  file: string,
  kind: Kind,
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
  checkReplaceable(option, file, kind);
}

export function saveFile(file: string, text: string, mode = 0o666): void {
  try {
    writeAtomically(file, text, { mode });
  } catch (error) {
    throw new Error(`cannot write ${file}: ${messageOf(error)}`);
  }
}

/** A trace holds commands as they were given, passwords and all, so only its owner may read it. */
export function saveTrace(file: string, lines: readonly object[]): void {
  saveFile(file, lines.map((line) => `${writeJson(line)}\n`).join(''), 0o600);
}
