import * as z from 'zod';
import { InputError } from '../src/core/errors.ts';
import { defineFault } from '../src/core/faults/define.ts';
import type { Effect } from '../src/core/faults/effect.ts';
import { options } from '../src/core/validate.ts';
import { cutting } from '../src/host/abilities.ts';
import { directionSchema, ownAddresses, resolvePeers } from '../src/host/network/addresses.ts';
import {
  cutDuration,
  describeFirewall,
  type Firewall,
  type FirewallRule,
  familyOf,
  firewalling,
  type Hook,
  planFirewall,
} from '../src/host/network/firewall/iptables.ts';
import { lifelines, localRules, spareRules, sshPorts } from '../src/host/network/ssh.ts';
import { isLoopback, isWildcard, peersSchema } from '../src/input/addresses.ts';

const DIRECTIONS = {
  both: { hooks: ['INPUT', 'OUTPUT'], words: 'to and from' },
  in: { hooks: ['INPUT'], words: 'from' },
  out: { hooks: ['OUTPUT'], words: 'to' },
} as const;

const parameters = options({
  peers: peersSchema,
  duration: cutDuration,
  direction: directionSchema,
  cutSsh: z
    .boolean()
    .default(false)
    .describe('cut SSH with the peers too, but for your own session')
    .meta({ locksOut: true }),
});

const effect: Effect<z.output<typeof parameters>, Firewall> = {
  kind: 'cut-peers',
  namespaces: ['net'],

  async prepare({ peers, duration, direction = 'both', cutSsh }, ctx) {
    const { hooks, words } = DIRECTIONS[direction];
    const found = await Promise.all([...new Set(peers)].map(resolvePeer));
    const own = new Set(ownAddresses());
    for (const { label, addresses } of found) {
      if (addresses.some((address) => own.has(address) || isLoopback(address) || isWildcard(address)))
        throw new InputError(`faults.cutPeers: peers: ${label} is this host. List only the other hosts`);
    }
    const addresses = [...new Set(found.flatMap((peer) => peer.addresses))];
    const rules: FirewallRule[] = [
      // A range may hold this host too.
      ...localRules(),
      ...spareRules(lifelines(ctx.spared)),
      // A daemon has no session of its own to go by, and any peer may be the operator's way in.
      ...(cutSsh ? [] : await sshPorts()).flatMap((port) => hooks.flatMap((hook) => sshRules(hook, port))),
      ...addresses.flatMap((address) => hooks.map((hook) => dropRule(hook, address))),
    ];
    const firewall = planFirewall(ctx.id, rules, duration);
    const labels = found.map(({ label }) => label);
    const more = labels.length > 8 ? ` and ${labels.length - 8} more` : '';
    return {
      state: firewall,
      summary: `drop packets ${words} ${labels.slice(0, 8).join(', ')}${more}`,
      hits: labels.map((label) => ({ label })),
      details: describeFirewall(firewall),
      duration,
    };
  },
  ...firewalling,
};

/** Cuts this host off from others. @example faults.cutPeers({ peers: ['10.0.0.2'], duration: 30 }) */
export const cutPeers = defineFault({
  name: 'cutPeers',
  summary: 'Drop the packets between this host and its peers, but for SSH.',
  parameters,
  needs: cutting,
  unsealed: true,
  effect,
});

async function resolvePeer(peer: string): Promise<{ label: string; addresses: string[] }> {
  const addresses = await resolvePeers([peer]);
  return { label: addresses.includes(peer) ? peer : `${peer} (${addresses.join(', ')})`, addresses };
}

function sshRules(hook: Hook, port: number): FirewallRule[] {
  return ['--dport', '--sport'].map((side) => ({ hook, match: `-p tcp ${side} ${port}`, verdict: 'RETURN' }));
}

function dropRule(hook: Hook, address: string): FirewallRule {
  const match = `${hook === 'INPUT' ? '-s' : '-d'} ${address}`;
  return { hook, family: familyOf(address), match, verdict: 'DROP' };
}
