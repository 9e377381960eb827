// An effect's rules go in an nftables table of its own, and where there is none to be had, in iptables' chains.

import { existsSync } from 'node:fs';
import { duration } from '../../../core/duration.ts';
import type { Lapse } from '../../../core/faults/effect.ts';
import type { Place } from '../../resources/shared-cgroup.ts';
import { hasCapability } from '../../self.ts';
import { type Family, matchFor, type Pattern, type Side } from '../flows.ts';
import {
  chainScript,
  leasedTable,
  listChains,
  removeTable,
  replaceTable,
  requireIntact,
  runBatch,
  socketMatch,
} from '../nftables.ts';
import {
  applyChains,
  type Chains,
  describeChains,
  planChains,
  removeChains,
  replaceChains,
  verifyChains,
} from './iptables.ts';

/** Built only from parsed addresses and numbers, never from a user's text. */
export interface FirewallRule extends Partial<Pattern> {
  side: Side;
  /** Any ICMP, or one type of ICMPv6. */
  icmp?: true | number;
  /** Only TCP resets. */
  isReset?: boolean;
  /** Only the sockets of this cgroup. */
  owner?: Pick<Place, 'mount' | 'folder'>;
  /** `accept` spares a packet from the rules after it. */
  verdict: 'drop' | 'accept' | 'reset' | 'reject';
}

/** One effect's rules, as plain data. */
export type Firewall = Chains | { id: string; nft: string[] };

/** The kernel counts a lease in 32 bits of jiffies, which can be as few as 49 days. */
export const cutDuration = duration
  .refine((seconds) => seconds <= 40 * 86_400, 'expected at most 40d for a network fault')
  .describe('how long it lasts');

export const SIDES: Side[] = ['in', 'out'];

const VERDICTS = { drop: 'drop', accept: 'accept', reject: 'reject', reset: 'reject with tcp reset' };
/** Each side's rules are met before and after NAT, so an address is hit both as it was dialled and as it is on the wire. */
const HOOKS = {
  in: ['input priority -149', 'input priority 101'],
  out: ['output priority -149', 'output priority -99'],
};
/** A port that is redirected on arrival shows as it was dialled only here. */
const OUTER_HOOKS = { in: 'prerouting priority -149', out: 'postrouting priority 101' };

/** The rules as they were last installed, which may name more sockets or addresses than the plan did. */
const installed = new WeakMap<Firewall, Firewall>();

/** The steps of an effect that is a firewall and no more. */
export const firewalling = { apply, verify, inspect, revert };

export function hostFamilies(): Family[] {
  return existsSync('/proc/net/if_inet6') ? [4, 6] : [4];
}

export function requirePrivilege(): void {
  if (!hasCapability('CAP_NET_ADMIN'))
    throw new Error('changing the firewall needs root (CAP_NET_ADMIN). Run gremlins with sudo');
}

/** Changes nothing, and throws if the rules could not be installed here. `like` is an earlier plan, whose back end it keeps. */
export async function planFirewall(
  id: string,
  rules: FirewallRule[],
  seconds: number,
  like?: Firewall,
): Promise<Firewall> {
  const possible = activeRules(rules.filter(({ family }) => !family || hostFamilies().includes(family)));
  const fitsTable = rules.every(({ owner }) => !owner || socketMatch(owner));
  requirePrivilege();
  if (possible.length === 0) throw new Error('there is no traffic on this host for the fault to act on');
  const isTable = like ? 'nft' in like : fitsTable && (await hasTables());
  return isTable ? { id, nft: tableScript(tableOf(id), possible, seconds) } : planChains(id, rules, seconds);
}

export async function hasTables(): Promise<boolean> {
  return !process.env.GREMLINS_IPTABLES && (await listChains()) !== undefined;
}

export function describeFirewall(firewall: Firewall): string[] {
  return 'nft' in firewall ? firewall.nft.map((line) => `nft ${line}`) : describeChains(firewall);
}

/** Those of a side on which something is stopped. */
export function activeRules(rules: FirewallRule[]): FirewallRule[] {
  const sides = SIDES.filter((side) => rules.some((rule) => rule.side === side && rule.verdict !== 'accept'));
  return rules.filter(({ side }) => sides.includes(side));
}

/** Puts newer rules in place of the plan's. */
export async function replaceFirewall(plan: Firewall, firewall: Firewall, remaining: number): Promise<void> {
  if ('nft' in firewall) await replaceTable(tableOf(plan.id), firewall.nft, remaining, plan.id);
  else {
    // A healer knows only the plan.
    if (firewall.families.length > (plan as Chains).families.length)
      throw new Error(
        'that takes rules for another family of addresses. Install nftables, which can add them',
      );
    await replaceChains(plan as Chains, firewall, remaining);
  }
  installed.set(plan, firewall);
}

function apply(firewall: Firewall): Promise<void> {
  return 'nft' in firewall ? runBatch('nft', firewall.nft, firewall.id) : applyChains(firewall);
}

async function verify(plan: Firewall): Promise<void> {
  const firewall = installed.get(plan) ?? plan;
  if ('nft' in firewall) await requireIntact(tableOf(firewall.id), firewall.nft);
  else await verifyChains(firewall);
}

function inspect(plan: Firewall): Promise<Lapse | undefined> {
  const mend = (remaining: number): Promise<void> =>
    replaceFirewall(plan, installed.get(plan) ?? plan, remaining);
  return verify(plan).then(
    () => undefined,
    () => ({ reason: 'another program changed the firewall', mend }),
  );
}

/** Removes whatever of the effect's rules is there, and counts the packets that they stopped. */
async function revert(firewall: Firewall): Promise<{ packets: number }> {
  requirePrivilege();
  return {
    packets: await ('nft' in firewall
      ? removeTable(tableOf(firewall.id), firewall.id)
      : removeChains(firewall)),
  };
}

function tableOf(id: string): string {
  return `inet gremlins_${id}_cut`;
}

function tableScript(table: string, rules: FirewallRule[], seconds: number): string[] {
  const chain = (hook: string, own: FirewallRule[], ...first: string[]): string[] =>
    activeRules(own).length === 0
      ? []
      : chainScript(table, hook.replace(/ priority |-/g, '_'), hook, [
          'meta protocol != @lease accept',
          ...first,
          ...own.map(inWords),
        ]);
  return [
    ...leasedTable(table, seconds),
    ...SIDES.flatMap((side) => {
      const own = rules.filter((rule) => rule.side === side);
      // Nothing can be answered from `postrouting`.
      const fits = ({ verdict, local, owner }: FirewallRule): unknown =>
        local?.port && !owner && (side === 'in' || verdict === 'drop');
      const onPorts = own.filter((rule) => rule.verdict === 'accept' || fits(rule));
      return [
        ...HOOKS[side].flatMap((hook) => chain(hook, own)),
        ...chain(OUTER_HOOKS[side], onPorts, `fib ${side === 'in' ? 'daddr' : 'saddr'} type != local accept`),
      ];
    }),
  ];
}

function inWords(rule: FirewallRule): string {
  const { side, loopback, icmp, isReset, owner, family, verdict } = rule;
  return [
    loopback !== undefined && `${side[0]}if ${loopback ? '' : '!= '}lo`,
    matchFor({ local: {}, remote: {}, ...rule }, side),
    icmp === true && `meta l4proto ${family === 6 ? 'ipv6-icmp' : 'icmp'}`,
    typeof icmp === 'number' && `icmpv6 type ${icmp}`,
    isReset && 'tcp flags & rst == rst',
    owner && socketMatch(owner),
    verdict !== 'accept' && 'counter name hit',
    VERDICTS[verdict],
  ]
    .filter(Boolean)
    .join(' ');
}
