// A device's hook sees packets as they are on the wire. Whose a packet is, what was dialled, and whether it is being
// forwarded are known only further in. A second table there tags packets on their way out, by a bit of their priority:
// unlike the mark, that decides no route.

import type { Ports } from '../../../input/addresses.ts';
import type { Place } from '../../resources/shared-cgroup.ts';
import { matchFor, openedPatterns, type Pattern, patternsFor, type Side } from '../flows.ts';
import { chainScript, leasedTable, socketMatch } from '../nftables.ts';
import { patternsOn } from './nft-rules.ts';

/** The traffic of a shaping effect, as plain data. */
export interface Selection {
  sides: Side[];
  patterns: Pattern[];
  spared: Pattern[];
  peers?: string[];
  ports?: Ports[];
  /** The targets' cgroups. */
  places: Place[];
  /** This host's. */
  addresses: string[];
  /** Whether the host has NAT, and the fault names something that it could rewrite. */
  translated: boolean;
  /** Whether the host forwards packets, which would then be hit on their way in and again on their way out. */
  forwarded: boolean;
}

/** So many effects can have tags at once. Their bits lie above the classes of tc that people use. */
export const SLOTS = 7;

/** `chosen` is for a packet whose connection is to be hit, and `passed` for one that was hit when it came in. */
export function bitsOf(slot: number): Record<'chosen' | 'passed', number> {
  return { chosen: 2 ** (17 + 2 * slot), passed: 2 ** (18 + 2 * slot) };
}

export function learnsConnections({ places, translated }: Selection): boolean {
  return places.length > 0 || translated;
}

export function tagScript(table: string, selection: Selection, slot: number, duration: number): string[] {
  const { patterns, peers, ports, places, addresses, translated, forwarded } = selection;
  const { chosen, passed } = bitsOf(slot);
  const chain = (hook: string, bit: number, matches: string[]): string[] =>
    matches.length === 0
      ? []
      : chainScript(table, hook, `${hook} priority -120`, [
          'meta protocol != @lease accept',
          ...matches.map((match) => `${match} meta priority set meta priority | ${bit}`),
        ]);
  const opened = openedPatterns(peers, ports, addresses);
  const served = ports ? patternsFor({ peers, ports, addresses }) : [];
  const dialled = ({ family, protocol, remote: { address, port } }: Pattern): string =>
    [
      'ct status dnat ct direction original',
      address && `ct original ${family === 6 ? 'ip6' : 'ip'} daddr ${address}`,
      port && `meta l4proto ${protocol} ct original proto-dst ${port}`,
    ]
      .filter(Boolean)
      .join(' ');
  return [
    ...leasedTable(table, duration),
    // Before NAT, so as it was dialled.
    ...chain(
      'output',
      chosen,
      places.flatMap((place) =>
        [...opened, ...served].map((pattern) => `${matchFor(pattern, 'out')} ${socketMatch(place)}`),
      ),
    ),
    ...chain('postrouting', chosen, translated && places.length === 0 ? opened.map(dialled) : []),
    ...chain(
      'forward',
      passed,
      forwarded ? patternsOn('', patterns).map((pattern) => matchFor(pattern, 'in')) : [],
    ),
  ];
}
