import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const load = createRequire(import.meta.url);
const manifest = load.resolve('gremlins-chaos/package.json');

/** Where this copy of gremlins is installed. */
export const PACKAGE_ROOT: string = dirname(manifest);
export const COMMAND: string = join(PACKAGE_ROOT, 'bin/gremlins.js');
export const VERSION: string = load(manifest).version;
