import { accessSync, constants, fstatSync, fsyncSync, readdirSync, writeFileSync } from 'node:fs';
import type { EffectContext, Plan } from '../core/effect.ts';
import { refuseInContainer } from './container.ts';
import { ownUser } from './self.ts';
import { hasSystemd } from './systemd.ts';
import { requireTool, runTool } from './tools.ts';

/** Without a command the reboot is abrupt. */
interface State {
  command?: string[];
}

const SYSRQ = '/proc/sysrq-trigger';

export function prepare({ abrupt = false }: { abrupt?: boolean }): Plan<State> {
  requireOwnMachine();
  if (abrupt) {
    try {
      accessSync(SYSRQ, constants.W_OK);
    } catch {
      throw new Error(`an abrupt reboot needs ${SYSRQ}, which this kernel lacks or has made read-only`);
    }
  }
  const clean = (): string[] =>
    hasSystemd() ? [requireTool('systemctl'), 'reboot'] : [requireTool('reboot')];
  const command = abrupt ? undefined : clean();
  return {
    state: { command },
    summary: abrupt ? 'reboot at once, losing what is not on disk' : 'shut down and reboot',
    hits: [{ label: 'the host' }],
    details: [command?.join(' ') ?? `write b to ${SYSRQ}`],
    // An abrupt one never gets to the end of this.
    duration: abrupt ? 1 : 0,
    permanent: true,
  };
}

export function requireOwnMachine(): void {
  refuseInContainer('the kernel');
  if (ownUser() !== 0) throw new Error('rebooting needs root. Run gremlins with sudo');
}

export async function apply({ command }: State): Promise<void> {
  if (command) await runTool(command);
}

/** A clean reboot has been accepted if its command succeeded, and after an abrupt one nobody is left to look. */
export function verify(): void {}

/** An abrupt reboot comes only now, when the trace has recorded it. */
export async function watch({ command }: State, ctx: EffectContext): Promise<void> {
  if (command) return;
  ctx.signal.throwIfAborted();
  // Only gremlins' own files are flushed. What other programs have yet to write is to be lost.
  for (const descriptor of readdirSync('/proc/self/fd').map(Number)) {
    try {
      if (fstatSync(descriptor).isFile()) fsyncSync(descriptor);
    } catch {
      // The listing's own descriptor is closed by now.
    }
  }
  writeFileSync(SYSRQ, 'b');
  throw new Error('the kernel ignored the request to reboot');
}

export function revert(): undefined {}
