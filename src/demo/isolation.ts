import { execa } from 'execa';
import { messageOf } from '../core/errors.ts';
import { iptablesProgram } from '../host/network/firewall.ts';
import { hasCapability } from '../host/self.ts';
import { requireTool, runTool } from '../host/tools.ts';

/** Why the demo cannot have a network of its own with a firewall, or undefined if it can. */
export async function obstacleToCuts(): Promise<string | undefined> {
  try {
    const iptables = requireTool(iptablesProgram(4));
    requireTool('ip');
    await runTool([...unshare(), iptables, '--wait', '-t', 'mangle', '-A', 'INPUT', '-j', 'RETURN']);
    return undefined;
  } catch (error) {
    return messageOf(error).split('\n')[0];
  }
}

/** Runs this same command again in a network namespace of its own, and returns its exit status. */
export async function rerunIsolated(): Promise<number> {
  const [program, ...values] = [...unshare(), process.execPath, ...process.argv.slice(1), '--isolated'];
  const child = execa(program as string, values, {
    stdio: 'inherit',
    reject: false,
    forceKillAfterDelay: false,
  });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
  return (await child).exitCode ?? 1;
}

function unshare(): string[] {
  const rootless = hasCapability('CAP_SYS_ADMIN') ? [] : ['--user', '--map-root-user'];
  return [requireTool('setpriv'), '--pdeathsig=TERM', requireTool('unshare'), ...rootless, '--net'];
}
