import { lstatSync, readlinkSync, type Stats } from 'node:fs';
import { dirname, isAbsolute } from 'node:path';

export interface PathStats {
  path: string;
  /** Missing for what does not exist. */
  stats?: Stats;
}

/** The file, and every folder and link that the kernel passes to reach it. Whoever controls one chooses the file. */
export function pathsTo(file: string): PathStats[] {
  // Nothing is normalised, as `link/..` is not where the link lies. A closing slash would hide a link.
  const bare = (path: string): string => path.replace(/(?<=[^/])\/+$/, '');
  const paths = new Set([bare(file)]);
  const stops: PathStats[] = [];
  for (const path of paths) {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    const folder = bare(dirname(path));
    stops.push({ path, stats });
    paths.add(folder);
    if (!stats?.isSymbolicLink()) continue;
    const target = readlinkSync(path);
    paths.add(bare(isAbsolute(target) ? target : `${folder === '/' ? '' : folder}/${target}`));
  }
  return stops;
}

/** The links on the way to a file, each with its owner. */
export function linksTo(file: string): { path: string; owner: number }[] {
  return pathsTo(file).flatMap(({ path, stats }) =>
    stats?.isSymbolicLink() ? { path, owner: stats.uid } : [],
  );
}
