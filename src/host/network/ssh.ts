import { isIP } from 'node:net';
import type { ControlPath } from '../../core/context.ts';
import { plainAddress } from '../../input/addresses.ts';
import { runTool } from '../commands/tools.ts';
import { ancestorsOf, environmentOf, listProcesses, userOf } from '../proc.ts';
import { isContained, ownUser } from '../self.ts';
import { type FirewallRule, familyOf, type Hook } from './firewall/iptables.ts';
import { portsOf, socketsOf } from './sockets.ts';

/** The SSH session that gremlins was started from. sudo clears the variables, so its ancestors are asked too. */
export function operatorSession(): ControlPath | undefined {
  for (const pid of [process.pid, ...ancestorsOf(process.pid)]) {
    const entry = environmentOf(pid).find((variable) => /^SSH_(CONNECTION|CLIENT)=/.test(variable));
    // Both begin with the client's address and end with the server's port.
    const [, address = '', port] = entry?.match(/=(\S+) .* (\d{1,5})$/) ?? [];
    if (isIP(address) && Number(port) <= 65_535) return { peer: plainAddress(address), port: Number(port) };
  }
  return undefined;
}

/** The ports on which this host takes SSH connections. */
export async function sshPorts(): Promise<number[]> {
  const servers = listProcesses().filter(
    ({ pid, comm }) => comm === 'sshd' && [0, ownUser()].includes(userOf(pid)) && !isContained(pid),
  );
  // A session's own sshd listens on the ports that it forwards, which are no way in.
  const masters = servers.filter(({ parent }) => !servers.some(({ pid }) => pid === parent));
  const listening = masters
    .flatMap(({ pid }) => socketsOf([pid]))
    .filter(({ protocol }) => protocol === 'tcp');
  const session = operatorSession();
  const ports = portsOf(session ? [...listening, session] : listening);
  if (listening.length > 0) return ports;
  // Started by a socket unit, sshd does not hold the port, but its configuration names it.
  const configuration = await runTool(['sshd', '-T']).catch(() => 'port 22');
  return [
    ...new Set([...ports, ...[...configuration.matchAll(/^port (\d+)$/gm)].map(([, port]) => Number(port))]),
  ];
}

/** The operator's session and the control paths that started a fault. */
export function lifelines(spared: readonly ControlPath[]): ControlPath[] {
  const session = operatorSession();
  return session ? [session, ...spared] : [...spared];
}

/** Rules that let these paths through. They go before the rules that drop. */
export function spareRules(paths: readonly ControlPath[]): FirewallRule[] {
  const distinct = new Map(paths.map((path) => [`${path.peer} ${path.port} ${!path.outbound}`, path]));
  return [...distinct.values()].flatMap(({ peer: given, port, outbound }): FirewallRule[] => {
    const peer = plainAddress(given);
    const [arriving, leaving] = outbound ? ['--sport', '--dport'] : ['--dport', '--sport'];
    const rest = { family: familyOf(peer), verdict: 'RETURN' } as const;
    return [
      { hook: 'INPUT', match: `-s ${peer} -p tcp ${arriving} ${port}`, ...rest },
      { hook: 'OUTPUT', match: `-d ${peer} -p tcp ${leaving} ${port}`, ...rest },
    ];
  });
}

/** IPv6 finds its neighbours over ICMP. Without these, a spared peer is lost when its cache entry ages. */
export function neighbourDiscoveryRules(): FirewallRule[] {
  return (['INPUT', 'OUTPUT'] as const).flatMap((hook) =>
    [130, 131, 133, 134, 135, 136, 143].map(
      (type): FirewallRule => ({
        hook,
        family: 6,
        match: `-p ipv6-icmp --icmpv6-type ${type}`,
        verdict: 'RETURN',
      }),
    ),
  );
}

/** Lets loopback and neighbour discovery through. */
export function localRules(): FirewallRule[] {
  const loopback = (hook: Hook, match: string): FirewallRule => ({ hook, match, verdict: 'RETURN' });
  return [loopback('INPUT', '-i lo'), loopback('OUTPUT', '-o lo'), ...neighbourDiscoveryRules()];
}
