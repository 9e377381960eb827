import { familyOf, matchFor, type Pattern, type Side } from '../flows.ts';
import { chainScript, leasedTable } from '../nftables.ts';
import { bitsOf, learnsConnections, type Selection } from './tags.ts';

/** The packets of one direction on one device. */
export interface Diversion {
  /** Also the stem of its own devices' names. */
  name: string;
  device: string;
  side: Side;
  mac: string;
  mtu: number;
}

export interface Ruleset extends Selection {
  table: string;
  lanes: Diversion[];
  duration: number;
  /** Of its tags, if it has any. */
  slot?: number;
  /** Either the share of packets to lose, or a place in the order of the effects that queue packets. */
  action: { loss: number } | { stage: number; relayed: boolean };
}

export const LAST_STAGE = 2 ** 20 - 1;

// A packet that comes back from a queue passes its device's hooks again. It then carries the mark of that
// queue's stage, and the hooks run in the order of their stages, so it goes on where it left off.
const MARK = 0x67700000;
const PRIORITY = -(2 ** 21);
/** `drop` would tell a local sender, and TCP would send again at once. A device that is not there tells nobody. */
const NOWHERE = 2 ** 31 - 1;
const FAMILIES = [
  {
    ip: 'ip',
    type: 'ipv4_addr',
    icmp: 'icmp',
    id: 'ip id',
    isFirst: 'ip frag-off & 0x3fff == 0x2000',
    isLater: 'ip frag-off & 0x1fff != 0',
  },
  {
    ip: 'ip6',
    type: 'ipv6_addr',
    icmp: 'icmpv6',
    id: 'frag id',
    isFirst: 'frag frag-off 0',
    isLater: 'frag frag-off != 0',
  },
];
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
    ...(learnsConnections(ruleset) ? connectionSets(table) : []),
    ...(ruleset.slot === undefined ? [] : tagChains(ruleset, ruleset.slot)),
    ...lanes.flatMap((diversion) => diversionChains(ruleset, diversion)),
    ...[...hooks].flatMap(([hook, members], index) => hookChains(ruleset, `hook${index}`, hook, members)),
  ];
}

/** The connections that were tagged, by their far address and both ports as they are on the wire. */
function connectionSets(table: string): string[] {
  const learned = 'size 262144; flags dynamic, timeout; timeout 1h;';
  return FAMILIES.flatMap(({ ip, type, icmp }) => [
    `add set netdev ${table} ${ip}flows { type ${type} . inet_service . inet_service; ${learned} }`,
    `add set netdev ${table} ${ip}pings { typeof ${ip} daddr . ${icmp} id; ${learned} }`,
  ]);
}

/** How a packet going that way is looked up in each of those sets. */
function connectionKeys(side: Side): { test: string; key: string; set: string }[] {
  const [far, ports] = side === 'out' ? ['daddr', 'th dport . th sport'] : ['saddr', 'th sport . th dport'];
  return FAMILIES.flatMap(({ ip, icmp }) => [
    { test: 'meta l4proto { tcp, udp, sctp }', key: `${ip} ${far} . ${ports}`, set: `@${ip}flows` },
    {
      test: `${icmp} type { echo-request, echo-reply }`,
      key: `${ip} ${far} . ${icmp} id`,
      set: `@${ip}pings`,
    },
  ]);
}

/** They come before every queue, in which a packet loses its tags. */
function tagChains(ruleset: Ruleset, slot: number): string[] {
  if (!learnsConnections(ruleset)) return [];
  const { chosen } = bitsOf(slot);
  const rules = [
    `meta mark ${hex(MARK)}-${hex(MARK + LAST_STAGE)} accept`,
    ...connectionKeys('out').flatMap(({ test, key, set }) => [
      `meta priority & ${chosen} != 0 ${test} update ${set} { ${key} }`,
      // Another process may come to have the same ports.
      `meta priority & ${chosen} == 0 ${test} delete ${set} { ${key} }`,
    ]),
    untag(chosen),
  ];
  return [...new Set(ruleset.lanes.map(({ device }) => device))].flatMap((device, index) =>
    chain(ruleset.table, `tags${index}`, `egress device "${device}" priority ${PRIORITY - 1}`, rules),
  );
}

function untag(bit: number): string {
  return `meta priority set meta priority & ${2 ** 32 - 1 - bit}`;
}

/** Only the first fragment of a datagram has its ports, so the others are known by its id. */
function followsFragments({ ports, places }: Ruleset): boolean {
  return ports !== undefined || places.length > 0;
}

function diversionChains(ruleset: Ruleset, diversion: Diversion): string[] {
  const { table, action } = ruleset;
  const { name } = diversion;
  const fragments = followsFragments(ruleset) ? FAMILIES : [];
  const own = (rule: string): string[] => [
    ...fragments.map(
      ({ ip, id }) =>
        `add set netdev ${table} ${name}${ip} { typeof ${ip} saddr . ${id}; size 65536; flags dynamic, timeout; timeout 70s; }`,
    ),
    ...chain(table, name, '', [
      ...fragments.map(({ ip, id, isFirst }) => `${isFirst} update @${name}${ip} { ${ip} saddr . ${id} }`),
      rule,
    ]),
  ];
  const { entry, exit, tap } = devicesOf(diversion);
  const count = 'counter name hit';
  if ('loss' in action) {
    const share = action.loss < 100 ? `numgen random mod 1000000 < ${Math.ceil(action.loss * 10_000)} ` : '';
    const verdict = hookOf(diversion) === 'egress' ? `fwd to ${NOWHERE}` : 'drop';
    return own(`${share}${count} ${verdict}`);
  }
  // The destination address, by its offset: `ether daddr` would make the rule skip loopback's frames.
  const address = diversion.device === 'lo' ? `@ll,0,48 set 0x${diversion.mac.replaceAll(':', '')} ` : '';
  const enter = `${address}meta mark set ${hex(MARK + action.stage)} fwd to "${entry}"`;
  const onArrival = (device: string, rule: string): string[] =>
    chain(table, device, `ingress device "${device}" priority 0`, [rule]);
  return [
    ...own(`${count} ${action.relayed ? `fwd to "${tap}"` : enter}`),
    ...(action.relayed ? onArrival(tap, enter) : []),
    ...(hookOf(diversion) === 'egress' ? onArrival(exit, `fwd to "${diversion.device}"`) : []),
  ];
}

function hookChains(ruleset: Ruleset, name: string, hook: string, lanes: Diversion[]): string[] {
  const { table, action, patterns, spared, addresses, places, peers, forwarded, slot = 0 } = ruleset;
  const { device, side } = lanes[0] as Diversion;
  const stage = 'stage' in action ? action.stage : 0;
  const sparedSides: Side[] = device === 'lo' ? ['in', 'out'] : [side];
  const { passed } = bitsOf(slot);
  const isArrival = hookOf({ device, side }) === 'ingress' && device !== 'lo';
  // On loopback `in` means toward a port, which is the way that the one who dialled it sends.
  const wayOf = (own: Side): Side =>
    device === 'lo' && !peers && places.length === 0 ? (own === 'in' ? 'out' : 'in') : own;
  const rules = [
    // It comes back as another host's if the device's address has changed since the fault began.
    ...(isArrival && stage > 0
      ? [`meta mark ${hex(MARK + stage)} meta pkttype other meta pkttype set host`]
      : []),
    ...(isArrival ? ['meta pkttype other accept'] : []),
    ...(forwarded && side === 'out' && device !== 'lo'
      ? [`meta priority & ${passed} != 0 ${untag(passed)} accept`]
      : []),
    'meta protocol != @lease accept',
    // A tagged frame is hit on its VLAN's own device.
    '@ll,96,16 0x8100 accept',
    `meta mark ${hex(MARK + stage)}-${hex(MARK + LAST_STAGE)} accept`,
    // IPv6 finds its neighbours over ICMP. Without that, what is spared would be lost too.
    'icmpv6 type { 130-136, 143 } accept',
    ...sparedSides.flatMap((each) => spared.map((pattern) => `${matchFor(pattern, each)} accept`)),
    ...lanes.flatMap((diversion) =>
      joinPeers(patternsOn(device, patterns))
        .flatMap((pattern) => (places.length > 0 && device !== 'lo' ? toOwn(pattern, addresses) : [pattern]))
        .map((pattern) => `${matchFor(pattern, diversion.side)} goto ${diversion.name}`),
    ),
    ...lanes.flatMap(({ name: own, side: way }) =>
      [
        ...(learnsConnections(ruleset)
          ? connectionKeys(wayOf(way)).map(({ test, key, set }) => `${test} ${key} ${set}`)
          : []),
        ...(followsFragments(ruleset)
          ? FAMILIES.map(({ ip, id, isLater }) => `${isLater} ${ip} saddr . ${id} @${own}${ip}`)
          : []),
      ].map((match) => `${match} goto ${own}`),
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

function chain(table: string, name: string, hook: string, rules: string[]): string[] {
  return chainScript(`netdev ${table}`, name, hook, rules);
}

function hex(value: number): string {
  return `0x${value.toString(16)}`;
}
