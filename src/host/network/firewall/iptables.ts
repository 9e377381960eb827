import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { duration } from '../../../core/duration.ts';
import { messageOf } from '../../../core/errors.ts';
import type { Lapse } from '../../../core/faults/effect.ts';
import { requireTool, retryOnce, runTool } from '../../commands/tools.ts';
import { nodePid } from '../../node.ts';
import { hasCapability, inUserNamespace } from '../../self.ts';

export type Family = 4 | 6;
export type Hook = 'INPUT' | 'OUTPUT';

export interface FirewallRule {
  hook: Hook;
  /** Both when left out. */
  family?: Family;
  /** iptables' match options. Built only from parsed addresses and numbers, never from a user's text. */
  match: string;
  /** `RETURN` spares a packet from the rules after it. */
  verdict: 'DROP' | 'RETURN' | `REJECT${string}`;
}

/** One effect's chains, as plain data. */
export interface Firewall {
  id: string;
  /** A drop in `mangle` comes before any ACCEPT in `filter`, and survives `iptables -F`. */
  table: 'mangle' | 'filter';
  /** Seconds after which the kernel ignores the rules, with every process dead. Null where it cannot. */
  lease: number | null;
  families: { family: Family; save: string; restore: string; rules: string[] }[];
}

/** The kernel counts a lease in 32 bits of jiffies, which can be as few as 49 days. */
export const cutDuration = duration
  .refine((seconds) => seconds <= 40 * 86_400, 'expected at most 40d for a network fault')
  .describe('how long it lasts');

const HOOKS: Hook[] = ['INPUT', 'OUTPUT'];
const EVERY_ADDRESS = { 4: '0.0.0.0', 6: '::' };
const LEASE_MARGIN = 2;

/** The steps of an effect that is a firewall and no more. */
export const firewalling = {
  apply: applyFirewall,
  verify: verifyFirewall,
  inspect: inspectFirewall,
  revert: revertFirewall,
};

export function familyOf(address: string): Family {
  return isIPv6(address.replace(/\/.*/, '')) ? 6 : 4;
}

export function hostFamilies(): Family[] {
  return existsSync('/proc/net/if_inet6') ? [4, 6] : [4];
}

/** `GREMLINS_IPTABLES` picks a back end, as in `iptables-legacy`; otherwise the host's default is used. */
export function iptablesProgram(family: Family): string {
  const name = process.env.GREMLINS_IPTABLES || 'iptables';
  if (!/^iptables(-legacy|-nft)?$/.test(name)) {
    throw new Error(`GREMLINS_IPTABLES: expected iptables, iptables-nft or iptables-legacy, got ${name}`);
  }
  return family === 6 ? name.replace('ip', 'ip6') : name;
}

/** Changes nothing, and throws if the rules could not be installed here. */
export function planFirewall(id: string, rules: FirewallRule[], seconds: number): Firewall {
  const families = hostFamilies().flatMap((family) => {
    const own = rules.filter((rule) => (rule.family ?? family) === family);
    const active = own.filter(({ hook }) =>
      own.some((rule) => rule.hook === hook && rule.verdict !== 'RETURN'),
    );
    if (active.length === 0) return [];
    const [save, restore] = ['save', 'restore'].map((verb) =>
      requireTool(`${iptablesProgram(family)}-${verb}`),
    ) as [string, string];
    const lines = active.map(
      ({ hook, match, verdict }) => `-A ${chain(id, hook)} ${match && `${match} `}-j ${verdict}`,
    );
    return [{ family, save, restore, rules: lines }];
  });
  requirePrivilege();
  if (families.length === 0) throw new Error('there is no traffic on this host for the fault to act on');
  return {
    id,
    // REJECT is valid in `filter` alone.
    table: rules.some(({ verdict }) => verdict.startsWith('REJECT')) ? 'filter' : 'mangle',
    // In a user namespace the lease cannot be started, and a rule behind it would drop nothing.
    lease: inUserNamespace() ? null : Math.ceil(seconds) + LEASE_MARGIN,
    families,
  };
}

export function describeFirewall(firewall: Firewall): string[] {
  return firewall.families.flatMap(({ family, rules }) =>
    [...rules, ...jumps(firewall, family, rules)].map(
      (rule) => `${iptablesProgram(family)} -t ${firewall.table} ${rule}`,
    ),
  );
}

async function applyFirewall(firewall: Firewall): Promise<void> {
  await everyFamily(firewall, ({ family, restore, rules }) => {
    const chains = hooksIn(firewall, rules).map((hook) => `:${chain(firewall.id, hook)} - [0:0]`);
    return commit(firewall, restore, [...chains, ...rules, ...jumps(firewall, family, rules)]);
  });
  // The rules are inert until now, so both families take effect together.
  if (firewall.lease === null) return;
  for (const { family } of firewall.families)
    writeFileSync(leaseFile(firewall, family), `+${EVERY_ADDRESS[family]}\n`);
}

async function verifyFirewall(firewall: Firewall): Promise<void> {
  await everyFamily(firewall, async ({ family, save, rules }) => {
    const installed = await readOwn(firewall, save);
    const lease = leaseFile(firewall, family);
    const leased = firewall.lease === null || (existsSync(lease) && readFileSync(lease, 'utf8') !== '');
    if (installed.isShadowed)
      throw new Error(`another program has put an ACCEPT before the IPv${family} rules`);
    if (installed.rules.length === rules.length + hooksIn(firewall, rules).length && leased) return;
    throw new Error(
      `the IPv${family} rules were not there when read back. Is another program rewriting the firewall?`,
    );
  });
}

function inspectFirewall(firewall: Firewall): Promise<Lapse | undefined> {
  const mend = async (remaining: number): Promise<void> => {
    await revertFirewall(firewall);
    await applyFirewall({ ...firewall, lease: firewall.lease && Math.ceil(remaining) + LEASE_MARGIN });
    await verifyFirewall(firewall);
  };
  return verifyFirewall(firewall).then(
    () => undefined,
    () => ({ reason: 'another program changed the firewall', mend }),
  );
}

/** Removes whatever of the effect's chains is there, and returns how many packets they stopped. */
async function revertFirewall(firewall: Firewall): Promise<{ packets: number }> {
  requirePrivilege();
  const stopped = new Map<Family, number>();
  await everyFamily(firewall, ({ family, save, restore }) =>
    retryOnce(async () => {
      const { chains, rules } = await readOwn(firewall, save);
      if (chains.length === 0) return;
      const drops = rules.filter(({ text }) => / -j (DROP|REJECT)\b/.test(text));
      stopped.set(
        family,
        drops.reduce((sum, { count }) => sum + count, 0),
      );
      const entries = rules
        .filter(({ text }) => !text.startsWith('GREMLINS-'))
        .map(({ text }) => `-D ${text}`);
      await commit(firewall, restore, [
        ...entries,
        ...chains.map((name) => `-F ${name}`),
        ...chains.map((name) => `-X ${name}`),
      ]);
    }),
  );
  return { packets: (stopped.get(4) ?? 0) + (stopped.get(6) ?? 0) };
}

export function requirePrivilege(): void {
  if (!hasCapability('CAP_NET_ADMIN'))
    throw new Error('changing the firewall needs root (CAP_NET_ADMIN). Run gremlins with sudo');
}

/** Lets every family finish before it throws, so that no command is still running during the undo. */
async function everyFamily(
  firewall: Firewall,
  work: (part: Firewall['families'][number]) => Promise<unknown>,
): Promise<void> {
  const results = await Promise.allSettled(firewall.families.map(work));
  const failure = results.find((result) => result.status === 'rejected');
  if (failure) throw new Error(messageOf(failure.reason));
}

function commit({ id, table }: Firewall, restore: string, lines: string[]): Promise<string> {
  return runTool([restore, '--noflush', '--wait'], {
    input: [`*${table}`, ...lines, 'COMMIT', ''].join('\n'),
    effect: id,
  });
}

async function readOwn(
  { id, table }: Firewall,
  save: string,
): Promise<{ chains: string[]; rules: { count: number; text: string }[]; isShadowed: boolean }> {
  const all = (await runTool([save, '--counters', '--table', table])).split('\n');
  const isOwn = (line: string): boolean => line.includes(`GREMLINS-${id}-`);
  const lines = all.filter(isOwn);
  return {
    isShadowed: HOOKS.some((hook) => {
      const inHook = all.filter((line) => line.includes(`] -A ${hook} `));
      return inHook
        .slice(0, Math.max(0, inHook.findIndex(isOwn)))
        .some((line) => line.endsWith(' -j ACCEPT'));
    }),
    chains: lines.flatMap((line) => line.match(/^:(\S+)/)?.[1] ?? []),
    rules: lines.flatMap((line) => {
      const [, count, text] = line.match(/^\[(\d+):\d+\] -A (.*)$/) ?? [];
      return text ? [{ count: Number(count), text }] : [];
    }),
  };
}

function jumps(firewall: Firewall, family: Family, rules: string[]): string[] {
  const { id, lease } = firewall;
  const guard =
    lease === null
      ? ''
      : `-m recent --name ${leaseName(id, family)} --mask ${EVERY_ADDRESS[family]} --rcheck --seconds ${lease} `;
  return hooksIn(firewall, rules).map((hook) => `-I ${hook} ${guard}-j ${chain(id, hook)}`);
}

function hooksIn({ id }: Firewall, rules: string[]): Hook[] {
  return HOOKS.filter((hook) => rules.some((rule) => rule.startsWith(`-A ${chain(id, hook)} `)));
}

function chain(id: string, hook: Hook): string {
  return `GREMLINS-${id}-${hook === 'INPUT' ? 'IN' : 'OUT'}`;
}

function leaseName(id: string, family: Family): string {
  return `gremlins-${id}-${family}`;
}

function leaseFile({ id }: Firewall, family: Family): string {
  return `/proc/${nodePid()}/net/xt_recent/${leaseName(id, family)}`;
}
