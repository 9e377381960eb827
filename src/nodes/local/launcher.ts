import { closeSync, mkdtempSync, openSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { newId } from '../../healing/journal.ts';
import { Child } from '../../host/commands/child.ts';
import { showCommand } from '../../host/commands/launch.ts';
import { startReaper } from '../../host/commands/reaper.ts';

/** Starts a node, a client or a check, which appends its output to `NAME.log`. */
export type Launcher = (name: string, command: string[], argv0?: string) => Child;

/** The processes and files of a cluster on this host. None outlives it, even if gremlins is killed. */
export interface LocalCluster {
  /** A new, private one. */
  folder: string;
  loggingTo(logs: string): Launcher;
  close(): Promise<void>;
}

/** Commands run in `directory`. `purpose` names the folder. */
export async function openLauncher(purpose: string, directory: string): Promise<LocalCluster> {
  const folder = mkdtempSync(join(tmpdir(), `gremlins-${purpose}-`));
  const reaper = await startReaper(newId(), folder);
  const loggingTo =
    (logs: string): Launcher =>
    (name, command, argv0) => {
      const output = openSync(join(logs, `${name}.log`), 'a');
      try {
        writeSync(output, `--- gremlins: ${showCommand(command)}\n`);
        return new Child(command, { cwd: directory, argv0, output, reaper, takesGroup: true });
      } finally {
        closeSync(output);
      }
    };
  return { folder, loggingTo, close: reaper.finish };
}
