import { join } from 'node:path';
import { execa } from 'execa';
import { ROOT } from './lab.ts';

/** Runs an example as a user would. It makes its own lab. `folder` holds its traces and reports. */
export async function runExample(t, name, ...flags) {
  const folder = t.testdir();
  return {
    ...(await execa(join(ROOT, 'examples', name, 'run'), [...flags, folder], { reject: false })),
    folder,
  };
}
