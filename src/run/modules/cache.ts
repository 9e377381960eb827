import { hash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { TransformOptions, TransformResult } from 'jiti';
import { attempt } from '../../core/errors.ts';
import { existingStateFolder } from '../../healing/state-folder.ts';
import { listFolder, writeAtomically } from '../../host/files.ts';
import { VERSION } from '../../package.ts';

// With a module's JavaScript at hand the compiler is never loaded, which saves most of a start. jiti's own
// cache is in the temporary folder, where any user could plant code for root.

const FILES_KEPT = 500;
const fresh = new Map<string, string>();

export function throughCache(
  compile: (options: TransformOptions) => string,
): (options: TransformOptions) => TransformResult {
  const folder = cacheFolder();
  return (options) => {
    const name = `${hash('sha256', VERSION + JSON.stringify(options))}.js`;
    if (folder && existsSync(join(folder, name))) return { code: readFileSync(join(folder, name), 'utf8') };
    const code = compile(options);
    fresh.set(name, code);
    return { code };
  };
}

/** Called after a real run only, so that a dry run and a refused one write nothing. */
export function keepCompiled(): void {
  const folder = fresh.size > 0 ? cacheFolder() : undefined;
  if (!folder) return;
  try {
    if (listFolder(folder).length > FILES_KEPT) rmSync(folder, { recursive: true });
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const [name, code] of fresh) writeAtomically(join(folder, name), code, { mode: 0o600, flush: true });
  } catch {
    // The next start compiles them again.
  }
}

function cacheFolder(): string | undefined {
  // A run refuses a bad folder with its own message, and `list` does not need it.
  const state = attempt(existingStateFolder);
  return state && join(state, 'modules');
}
