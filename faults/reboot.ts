import { fstatSync, fsyncSync, readdirSync, writeFileSync } from 'node:fs';
import * as z from 'zod';
import { attempt } from '../src/core/errors.ts';
import { defineFault } from '../src/core/faults/define.ts';
import type { EffectContext, Plan } from '../src/core/faults/effect.ts';
import { options } from '../src/core/validate.ts';
import { requireTool, runTool } from '../src/host/commands/tools.ts';
import { isWritable } from '../src/host/files.ts';
import { ownUser, refuseInContainer } from '../src/host/self.ts';
import { hasSystemd } from '../src/host/systemd.ts';

/** Without a command the reboot is abrupt. */
interface State {
  command?: string[];
}

const SYSRQ = '/proc/sysrq-trigger';

/** Reboots this host. @example faults.reboot({ abrupt: true }) */
export const reboot = defineFault({
  name: 'reboot',
  summary: 'Reboot this host.',
  parameters: options({
    abrupt: z.boolean().optional().describe('true to reset at once, as a power cut does, with no shutdown'),
  }),
  needs: [{ name: 'reboot', look: requireOwnMachine }],
  effect: { kind: 'reboot', namespaces: [], prepare, apply, verify, watch, revert },
});

function prepare({ abrupt = false }: { abrupt?: boolean }): Plan<State> {
  requireOwnMachine();
  if (abrupt && !isWritable(SYSRQ))
    throw new Error(`an abrupt reboot needs ${SYSRQ}, which this kernel lacks or has made read-only`);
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

function requireOwnMachine(): string {
  refuseInContainer('the kernel');
  if (ownUser() !== 0) throw new Error('rebooting needs root. Run gremlins with sudo');
  return 'running as root, outside a container';
}

async function apply({ command }: State): Promise<void> {
  if (command) await runTool(command);
}

/** A clean reboot has been accepted if its command succeeded, and after an abrupt one nobody is left to look. */
function verify(): void {}

/** An abrupt reboot comes only now, when the trace has recorded it. */
async function watch({ command }: State, ctx: EffectContext): Promise<void> {
  if (command) return;
  ctx.signal.throwIfAborted();
  // Only gremlins' own files are flushed. What other programs have yet to write is to be lost.
  for (const descriptor of readdirSync('/proc/self/fd').map(Number))
    attempt(() => fstatSync(descriptor).isFile() && fsyncSync(descriptor));
  writeFileSync(SYSRQ, 'b');
  throw new Error('the kernel ignored the request to reboot');
}

function revert(): undefined {}
