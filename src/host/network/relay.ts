import { spawn } from 'node:child_process';
import { accessSync, constants, existsSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../../package.ts';
import { hasCapability } from '../self.ts';
import { HELPER, requireTool, runTool, toolPath } from '../tools.ts';
import type { RelayOrder } from './relay-main.ts';

/** The relays that this process started, by effect. A healer finds them by their mark. */
const relays = new Map<string, { kill(): void; ended: Promise<string> }[]>();

/** Tried for real, in a network namespace that lasts for this one command. */
export async function hasNetem(): Promise<boolean> {
  // A container may be allowed to change its network, yet not to make a namespace.
  if (!hasCapability('CAP_SYS_ADMIN')) return existsSync('/sys/module/sch_netem');
  return runTool(['unshare', '--net', requireTool('tc'), 'qdisc', 'add', 'dev', 'lo', 'root', 'netem']).then(
    () => true,
    () => false,
  );
}

export function requireTap(): void {
  try {
    accessSync('/dev/net/tun', constants.R_OK | constants.W_OK);
  } catch {
    throw new Error(
      'a delay needs netem or /dev/net/tun, and neither can be used here. Try: sudo modprobe sch_netem',
    );
  }
}

/** Makes a TAP device that gives each frame back after a delay. The device goes when its relay does. */
export async function startRelay(tap: string, order: RelayOrder, effect: string): Promise<void> {
  // Node cannot make the device, so socat does, and then becomes the relay. No path passes through its parser.
  const become = ['EXEC:env -S $', '{RELAY_NODE} relay.js,nofork'].join('');
  const child = spawn(requireTool('socat'), [`TUN,tun-type=tap,tun-name=${tap},iff-no-pi`, become], {
    cwd: join(PACKAGE_ROOT, 'dist'),
    env: {
      PATH: toolPath(),
      RELAY_NODE: process.execPath,
      RELAY_ORDER: JSON.stringify(order),
      [HELPER]: effect,
    },
    stdio: ['ignore', 'ignore', 'pipe'],
    detached: true,
  });
  let output = '';
  const ended = new Promise<string>((resolve) => {
    child.on('error', ({ message }) => resolve(message));
    child.on('close', (status, signal) =>
      resolve(output.replace('ready\n', '').trim() || `${signal ?? status}`),
    );
  });
  relays.set(effect, [...(relays.get(effect) ?? []), { kill: () => child.kill('SIGKILL'), ended }]);
  await new Promise<void>((resolve, reject) => {
    child.stderr.on('data', (chunk) => {
      output += chunk;
      if (output.includes('ready\n')) resolve();
    });
    ended.then((why) => reject(new Error(`the relay did not start: ${why}`)));
  });
}

/** Rejects when one of them dies, as its packets are then lost. */
export async function watchRelays(effect: string): Promise<void> {
  const why = await Promise.race((relays.get(effect) ?? []).map(({ ended }) => ended));
  throw new Error(`the relay died (${why}), so the delay was ended`);
}

export async function stopRelays(effect: string): Promise<void> {
  const own = relays.get(effect) ?? [];
  relays.delete(effect);
  for (const { kill } of own) kill();
  await Promise.all(own.map(({ ended }) => ended));
}
