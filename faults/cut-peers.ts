import { networkInterfaces } from 'node:os';
import * as z from 'zod';
import { defineFault } from '../src/core/define.ts';
import type { Effect } from '../src/core/effect.ts';
import { InputError } from '../src/core/errors.ts';
import { options } from '../src/core/validate.ts';
import { directionSchema, peersSchema, resolvePeers } from '../src/host/network/addresses.ts';
import {
  applyFirewall,
  cutDuration,
  describeFirewall,
  type Firewall,
  familyOf,
  type Hook,
  inspectFirewall,
  planFirewall,
  type Rule,
  revertFirewall,
  verifyFirewall,
} from '../src/host/network/firewall.ts';
import { lifelines, neighbourDiscoveryRules, spareRules, sshPorts } from '../src/host/network/ssh.ts';

const DIRECTIONS = {
  both: { hooks: ['INPUT', 'OUTPUT'], words: 'to and from' },
  in: { hooks: ['INPUT'], words: 'from' },
  out: { hooks: ['OUTPUT'], words: 'to' },
} as const;

const parameters = options({
  peers: peersSchema,
  duration: cutDuration,
  direction: directionSchema,
  cutSsh: z.boolean().default(false).describe('cut SSH with the peers too, but for your own session'),
});

const effect: Effect<z.output<typeof parameters>, Firewall> = {
  kind: 'cut-peers',
  namespaces: ['net'],

  async prepare({ peers, duration, direction = 'both', cutSsh }, ctx) {
    const { hooks, words } = DIRECTIONS[direction];
    const found = await Promise.all([...new Set(peers)].map(resolvePeer));
    const own = new Set(
      Object.values(networkInterfaces()).flatMap((list) => list?.map((one) => one.address)),
    );
    for (const { label, addresses } of found) {
      if (addresses.some((address) => own.has(address) || /^(127\.|0\.0\.0\.0$|::1?$)/.test(address)))
        throw new InputError(`faults.cutPeers: peers: ${label} is this host. List only the other hosts`);
    }
    const addresses = [...new Set(found.flatMap((peer) => peer.addresses))];
    const rules: Rule[] = [
      // A range may hold this host too.
      { hook: 'INPUT', match: '-i lo', verdict: 'RETURN' },
      { hook: 'OUTPUT', match: '-o lo', verdict: 'RETURN' },
      ...neighbourDiscoveryRules(),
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
  apply: applyFirewall,
  verify: verifyFirewall,
  inspect: inspectFirewall,
  revert: revertFirewall,
};

export const cutPeers = defineFault({
  name: 'cutPeers',
  summary: 'Drop the packets between this host and its peers, but for SSH.',
  parameters,
  effect,
});

async function resolvePeer(peer: string): Promise<{ label: string; addresses: string[] }> {
  const addresses = await resolvePeers([peer]);
  return { label: addresses.includes(peer) ? peer : `${peer} (${addresses.join(', ')})`, addresses };
}

function sshRules(hook: Hook, port: number): Rule[] {
  return ['--dport', '--sport'].map((side) => ({ hook, match: `-p tcp ${side} ${port}`, verdict: 'RETURN' }));
}

function dropRule(hook: Hook, address: string): Rule {
  const match = `${hook === 'INPUT' ? '-s' : '-d'} ${address}`;
  return { hook, family: familyOf(address), match, verdict: 'DROP' };
}
