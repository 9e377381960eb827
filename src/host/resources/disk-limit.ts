import { readdirSync, readFileSync } from 'node:fs';
import type { Plan, PrepareContext } from '../../core/effect.ts';
import type { Selector } from '../processes/target.ts';
import { formatSize } from '../quantities.ts';
import * as limits from './limits.ts';

export { apply, inspect, revert, verify } from './limits.ts';

export function prepare(
  { targets, rate, duration }: { targets: Selector[]; rate: number; duration: number },
  ctx: PrepareContext<limits.State, limits.Notes>,
): Promise<Plan<limits.State>> {
  const disks = listDisks();
  if (disks.length === 0)
    throw new Error('this host shows no disk in /sys/block, so there is nothing to slow');
  const inVersion1 = (disk: string): limits.Limit[] =>
    ['read', 'write'].map((way) => ({
      file: `blkio.throttle.${way}_bps_device`,
      line: `${disk} ${rate}`,
      undo: `${disk} 0`,
    }));
  const inVersion2 = (disk: string, now: string): limits.Limit => {
    const before = now.split('\n').find((line) => line.startsWith(`${disk} `)) ?? `${disk} rbps=max wbps=max`;
    const lowest = (key: string): number =>
      Math.min(rate, Number(before.match(`${key}=(\\d+)`)?.[1] ?? rate));
    return { file: 'io.max', line: `${disk} rbps=${lowest('rbps')} wbps=${lowest('wbps')}`, undo: before };
  };
  return limits.prepare(
    {
      targets,
      duration,
      summary: (labels) => `slow the disks to ${formatSize(rate)}/s for ${labels}`,
      controller: { 1: 'blkio', 2: 'io' },
      limits: (version, read) =>
        version === 1 ? disks.flatMap(inVersion1) : disks.map((disk) => inVersion2(disk, read('io.max'))),
    },
    ctx,
  );
}

/** As `major:minor`. A hidden device is one path to a disk that is listed too. */
function listDisks(): string[] {
  const read = (name: string, file: string): string =>
    readFileSync(`/sys/block/${name}/${file}`, 'utf8').trim();
  return readdirSync('/sys/block')
    .filter((name) => read(name, 'size') !== '0' && read(name, 'hidden') === '0')
    .map((name) => read(name, 'dev'));
}
