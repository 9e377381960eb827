import { join } from 'node:path';
import manifest from '../package.json' with { type: 'json' };

/** Where this copy of gremlins is installed. Both src/ and dist/ lie directly in it. */
export const PACKAGE_ROOT: string = join(import.meta.dirname, '..');
export const COMMAND: string = join(PACKAGE_ROOT, 'bin/gremlins.js');
export const VERSION: string = manifest.version;
