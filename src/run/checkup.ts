import { messageOf } from '../core/errors.ts';
import { isHalted } from '../healing/control.ts';
import { existingStateFolder, stateFolderPath } from '../healing/state-folder.ts';
import { effectsInForce } from '../healing/status.ts';
import { hostFamilies, iptablesProgram, requirePrivilege } from '../host/network/firewall.ts';
import { operatorSession, sshPorts } from '../host/network/ssh.ts';
import { hasCapability, inUserNamespace } from '../host/self.ts';
import { hasSystemd } from '../host/systemd.ts';
import { requireTool, runTool } from '../host/tools.ts';
import { GREY_CHECKS } from './grey-checks.ts';

export interface Finding {
  ability: string;
  ok: boolean;
  detail: string;
  /** No fault works without it. */
  essential?: boolean;
}

/** Each changes nothing. It returns what it found, or throws with the cure. */
export interface Check {
  ability: string;
  essential?: boolean;
  look(): string | Promise<string>;
}

const CHECKS: Check[] = [
  {
    ability: 'keep a journal',
    essential: true,
    look: () => existingStateFolder() ?? `${stateFolderPath()} (made on first use)`,
  },
  { ability: 'run a watchdog', essential: true, look: () => requireTool('bash') },
  {
    ability: 'inject now',
    look() {
      const folder = existingStateFolder();
      if (folder && isHalted(folder)) throw new Error('injection is halted. Allow it with: gremlins resume');
      const orphans = folder ? effectsInForce(folder).filter(({ orphaned }) => orphaned) : [];
      if (orphans.length > 0)
        throw new Error(`${orphans.length} left by an earlier run. End them with: gremlins heal --orphans`);
      return 'not halted, and nothing left over';
    },
  },
  {
    ability: "signal other users' processes",
    look() {
      if (!hasCapability('CAP_KILL'))
        throw new Error('only your own can be paused and killed. Run gremlins with sudo');
      return 'running as root';
    },
  },
  {
    ability: 'restart a process as its user',
    look: () => ['setpriv', 'prlimit', 'env'].map(requireTool).join(', '),
  },
  {
    ability: 'restart systemd units',
    look() {
      if (!hasSystemd())
        throw new Error('systemd is not running here; targets are relaunched, or need a start command');
      return requireTool('systemctl');
    },
  },
  ...([4, 6] as const).map((family) => ({
    ability: `cut IPv${family} traffic`,
    async look() {
      if (!hostFamilies().includes(family))
        throw new Error('it is turned off on this host, so there is nothing to cut');
      const version = await runTool([iptablesProgram(family), '--version']);
      requirePrivilege();
      await runTool([`${iptablesProgram(family)}-save`, '--table', 'mangle']);
      return version;
    },
  })),
  {
    ability: 'end a cut with every process dead',
    async look() {
      if (inUserNamespace())
        throw new Error('a user namespace has no kernel lease, so only the watchdog ends a cut');
      requirePrivilege();
      // Tried for real, in a network namespace that lasts for this one command.
      const rule = [
        requireTool(iptablesProgram(4)),
        '--wait',
        '-t',
        'mangle',
        '-A',
        'INPUT',
        '-m',
        'recent',
        '--rcheck',
      ];
      await runTool(['unshare', '--net', ...rule]).catch((error: unknown) => {
        throw new Error(`${messageOf(error).split('\n')[0]}. Try: sudo modprobe xt_recent`);
      });
      return 'xt_recent';
    },
  },
  {
    ability: 'find a bastion for failNetwork',
    async look() {
      const host = process.env.GREMLINS_BASTION_HOST || operatorSession()?.peer;
      if (!host) throw new Error('this is no SSH session. Name one with: export GREMLINS_BASTION_HOST=HOST');
      return `${host}, on SSH port ${(await sshPorts()).join(', ')}`;
    },
  },
  ...GREY_CHECKS,
];

export async function examineHost(): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const { ability, essential, look } of CHECKS) {
    try {
      findings.push({ ability, essential, ok: true, detail: await look() });
    } catch (error) {
      findings.push({ ability, essential, ok: false, detail: messageOf(error) });
    }
  }
  return findings;
}
