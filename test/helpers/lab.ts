import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');

/**
 * Runs the calling file again in private network, pid and mount namespaces, and exits with its status.
 * Host i has 10.77.0.i and fd77::i on eth0, and the file's own side has .254 and ::254. /run is an empty
 * tmpfs. Every process, rule and file in there vanishes when the file ends.
 */
export function enterLab(hosts = 0) {
  if (inLab()) return;
  const again = [process.execPath, `--import=${import.meta.resolve('tsx')}`, ...process.argv.slice(1)];
  process.exit(
    spawnSync(join(ROOT, 'scripts/lab'), [String(hosts), ...again], { stdio: 'inherit' }).status ?? 1,
  );
}

/** Guards every helper that changes a firewall or matches processes by name. */
export function requireLab() {
  if (!inLab()) throw new Error('this must run in private namespaces: call enterLab() first');
}

/** A command as run on host `host`; 0 is the test's own side. */
export function onHost(host, command) {
  requireLab();
  return host ? ['nsenter', `--net=/run/netns/h${host}`, ...command] : command;
}

export function addressOf(host, family = 4) {
  return `${family === 4 ? '10.77.0.' : 'fd77::'}${host || 254}`;
}

/** A new folder that every user may enter, and that vanishes with the lab. */
export function scratch(mode = 0o755) {
  requireLab();
  const folder = mkdtempSync('/run/test-');
  chmodSync(folder, mode);
  return folder;
}

function inLab() {
  return existsSync('/run/gremlins-lab');
}
