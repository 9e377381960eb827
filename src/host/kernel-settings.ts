import { readFileSync, writeFileSync } from 'node:fs';
import { attempt } from '../core/errors.ts';
import type { EffectContext } from '../core/faults/effect.ts';
import { currentNode } from '../core/node.ts';
import { isWritable } from './files.ts';
import { askNodeNetwork, nodePid } from './node.ts';

/** A kernel switch that several effects of one kind may need at once. The last of them turns it off. */
export interface Setting {
  file: string;
  on: string;
  off: string;
}

interface Borrower {
  settings: Setting[];
}

export interface Returned {
  released: boolean;
}

/** Those of the settings that are off, or that are on only because another effect needs them. */
export function settingsToBorrow(
  wanted: Setting[],
  ctx: Pick<EffectContext<Borrower, Returned>, 'others'>,
): Setting[] {
  // The journal is read on both sides of the switches, as another effect may begin or end in between.
  const before = filesOf(ctx);
  const off = wanted.filter(({ file, on }) => !readSetting(file).split(/\s/).includes(on.replace('+', '')));
  const after = filesOf(ctx);
  off.forEach(requireWritable);
  return wanted.filter(
    (setting) => off.includes(setting) || before.has(setting.file) || after.has(setting.file),
  );
}

export function turnOn(settings: Setting[]): void {
  for (const { file, on } of settings) writeSetting(file, on);
}

export function giveBack(settings: Setting[], ctx: EffectContext<Borrower, Returned>): void {
  if (settings.length === 0) return;
  ctx.note({ released: true });
  const needed = (): Set<string> => filesOf(ctx, ({ released }) => !released);
  const before = needed();
  const free = settings.filter(({ file }) => !before.has(file));
  for (const { file, off } of free.toReversed()) {
    // Its cgroup has gone, or somebody else has come to rely on it.
    attempt(() => writeSetting(file, off), ['ENOENT', 'EBUSY']);
  }
  // There is no lock, so look again for an effect that began meanwhile.
  const after = needed();
  turnOn(free.filter(({ file }) => after.has(file)));
}

export function writeSetting(file: string, value: string): void {
  if (!isOfNode(file)) writeFileSync(file, value);
  else if (nodePid() > 0) askNodeNetwork(['tee', file], value);
}

export function readSetting(file: string): string {
  return isOfNode(file) ? askNodeNetwork(['cat', file]) : readFileSync(file, 'utf8');
}

/** Each network has its own of these files, under the same names. */
function isOfNode(file: string): boolean {
  return currentNode() !== undefined && file.startsWith('/proc/sys/net/');
}

function requireWritable({ file, on }: Setting): void {
  if (!isWritable(file))
    throw new Error(
      `this needs ${on} in ${file}, which cannot be written here. Set it beforehand, or run gremlins outside a container`,
    );
}

function filesOf(
  ctx: Pick<EffectContext<Borrower, Returned>, 'others'>,
  counts: (notes: Partial<Returned>) => boolean = () => true,
): Set<string> {
  return new Set(
    ctx.others(({ settings }, notes) => (counts(notes) ? settings.map(({ file }) => file) : [])),
  );
}
