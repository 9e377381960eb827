import { familyOf } from '../firewall/iptables.ts';
import { endsOf, type Pattern, type Side } from '../flows.ts';

/** The packets of one direction on one device. */
export interface Diversion {
  /** Also the stem of its own devices' names. */
  name: string;
  device: string;
  side: Side;
  mac: string;
  mtu: number;
}

export interface Ruleset {
  table: string;
  lanes: Diversion[];
  patterns: Pattern[];
  spared: Pattern[];
  /** Keeps a pattern that names no local address from matching what this host only forwards. */
  addresses?: string[];
  duration: number;
  /** Either the share of packets to lose, or a place in the order of the effects that queue packets. */
  action: { loss: number } | { stage: number; relayed: boolean };
}

export const LAST_STAGE = 2 ** 20 - 1;

// A packet that comes back from a queue passes its device's hooks again. It then carries the mark of that
// queue's stage, and the hooks run in the order of their stages, so it goes on where it left off.
const MARK = 0x67700000;
const PRIORITY = -(2 ** 21);
const LEASE_MARGIN = 3;

/** A diversion's devices: the queue's way in, its way out, and the relay. */
export function devicesOf({ name }: Diversion): { entry: string; exit: string; tap: string } {
  return { entry: `${name}a`, exit: `${name}b`, tap: `${name}t` };
}

/** Loopback has one hook for both directions, so that no packet is hit twice. */
export function hookOf({ device, side }: Pick<Diversion, 'device' | 'side'>): 'ingress' | 'egress' {
  return device === 'lo' || side === 'in' ? 'ingress' : 'egress';
}

export function patternsOn(device: string, patterns: Pattern[]): Pattern[] {
  return patterns.filter(({ loopback }) => loopback === undefined || loopback === (device === 'lo'));
}

export function nftScript(ruleset: Ruleset): string[] {
  const { table, lanes, duration } = ruleset;
  const hooks = new Map<string, Diversion[]>();
  for (const diversion of lanes) {
    const key = `${hookOf(diversion)} device "${diversion.device}"`;
    hooks.set(key, [...(hooks.get(key) ?? []), diversion]);
  }
  return [
    ...leasedTable(`netdev ${table}`, duration),
    ...lanes.flatMap((diversion) => diversionChains(ruleset, diversion)),
    ...[...hooks].flatMap(([hook, members], index) => hookChains(ruleset, `hook${index}`, hook, members)),
  ];
}

/** A table with the counter `hit`, and the set `lease` of protocols, which the kernel empties soon after `duration`. */
export function leasedTable(table: string, duration: number): string[] {
  const timeout = timeoutFor(duration);
  return [
    `add table ${table}`,
    `add counter ${table} hit`,
    `add set ${table} lease { type ether_type; flags timeout; elements = { ip ${timeout}, ip6 ${timeout} }; }`,
  ];
}

/** The same script, with a lease for another duration. */
export function withLease(script: string[], duration: number): string[] {
  return script.map((line) =>
    line.startsWith('add set ') ? line.replace(/timeout \d+d\d+s/g, timeoutFor(duration)) : line,
  );
}

function timeoutFor(duration: number): string {
  const lease = Math.ceil(duration) + LEASE_MARGIN;
  return `timeout ${Math.floor(lease / 86_400)}d${lease % 86_400}s`;
}

function diversionChains({ table, action }: Ruleset, diversion: Diversion): string[] {
  const { entry, exit, tap } = devicesOf(diversion);
  const count = 'counter name hit';
  if ('loss' in action) {
    // `drop` would tell a local sender, and TCP would send again at once. A device that is down tells nobody.
    const share = action.loss < 100 ? `numgen random mod 1000000 < ${Math.ceil(action.loss * 10_000)} ` : '';
    const verdict = hookOf(diversion) === 'egress' ? `fwd to "${entry}"` : 'drop';
    return chain(table, diversion.name, '', [`${share}${count} ${verdict}`]);
  }
  // The destination address, by its offset: `ether daddr` would make the rule skip loopback's frames.
  const address = diversion.device === 'lo' ? `@ll,0,48 set 0x${diversion.mac.replaceAll(':', '')} ` : '';
  const enter = `${address}meta mark set ${hex(MARK + action.stage)} fwd to "${entry}"`;
  const onArrival = (device: string, rule: string): string[] =>
    chain(table, device, `ingress device "${device}" priority 0`, [rule]);
  return [
    ...chain(table, diversion.name, '', [`${count} ${action.relayed ? `fwd to "${tap}"` : enter}`]),
    ...(action.relayed ? onArrival(tap, enter) : []),
    ...(hookOf(diversion) === 'egress' ? onArrival(exit, `fwd to "${diversion.device}"`) : []),
  ];
}

function hookChains(ruleset: Ruleset, name: string, hook: string, lanes: Diversion[]): string[] {
  const { table, action, patterns, spared, addresses } = ruleset;
  const { device, side } = lanes[0] as Diversion;
  const stage = 'stage' in action ? action.stage : 0;
  const sparedSides: Side[] = device === 'lo' ? ['in', 'out'] : [side];
  const rules = [
    'meta protocol != @lease accept',
    // A tagged frame is hit on its VLAN's own device.
    '@ll,96,16 0x8100 accept',
    `meta mark ${hex(MARK + stage)}-${hex(MARK + LAST_STAGE)} accept`,
    // IPv6 finds its neighbours over ICMP. Without that, what is spared would be lost too.
    'icmpv6 type { 130-136, 143 } accept',
    ...sparedSides.flatMap((each) => spared.map((pattern) => `${matchFor(pattern, each)} accept`)),
    ...lanes.flatMap((diversion) =>
      joinPeers(patternsOn(device, patterns))
        .flatMap((pattern) => (addresses && device !== 'lo' ? toOwn(pattern, addresses) : [pattern]))
        .map((pattern) => `${matchFor(pattern, diversion.side)} goto ${diversion.name}`),
    ),
  ];
  return [
    ...chain(table, name, `${hook} priority ${PRIORITY + stage}`, rules),
    ...('stage' in action
      ? chain(table, `${name}end`, `${hook} priority ${PRIORITY + LAST_STAGE + 1}`, [
          `meta mark ${hex(MARK + stage)} meta mark set 0`,
        ])
      : []),
  ];
}

/** Patterns that differ only in their peer become one, whose set costs the same at any size. */
function joinPeers(patterns: Pattern[]): Pattern[] {
  const groups = new Map<string, Pattern[]>();
  for (const pattern of patterns) {
    const key = JSON.stringify({ ...pattern, remote: [pattern.remote.port, !pattern.remote.address] });
    if (!groups.get(key)?.push(pattern)) groups.set(key, [pattern]);
  }
  return [...groups.values()].map((group) => {
    const first = group[0] as Pattern;
    const address = first.remote.address && `{ ${group.map(({ remote }) => remote.address).join(', ')} }`;
    return { ...first, remote: { ...first.remote, address } };
  });
}

function toOwn(pattern: Pattern, addresses: string[]): Pattern[] {
  if (pattern.local.address) return [pattern];
  return ([4, 6] as const).flatMap((family) => {
    const own = addresses.filter((address) => familyOf(address) === family);
    if (own.length === 0 || (pattern.family ?? family) !== family) return [];
    return [{ ...pattern, family, local: { ...pattern.local, address: `{ ${own.join(', ')} }` } }];
  });
}

export function matchFor(pattern: Pattern, side: Side): string {
  const { family, protocol } = pattern;
  const { source, destination } = endsOf(pattern, side);
  const ip = family === 6 ? 'ip6' : 'ip';
  return [
    family && `meta protocol ${ip}`,
    source.address && `${ip} saddr ${source.address}`,
    destination.address && `${ip} daddr ${destination.address}`,
    source.port && `${protocol} sport ${source.port}`,
    destination.port && `${protocol} dport ${destination.port}`,
  ]
    .filter(Boolean)
    .join(' ');
}

function chain(table: string, name: string, hook: string, rules: string[]): string[] {
  return [
    `add chain netdev ${table} ${name}${hook && ` { type filter hook ${hook}; }`}`,
    ...rules.map((rule) => `add rule netdev ${table} ${name} ${rule}`),
  ];
}

function hex(value: number): string {
  return `0x${value.toString(16)}`;
}
