import type { PrepareContext } from '../../../core/faults/effect.ts';
import { runTool } from '../../commands/tools.ts';
import type { SelectedTraffic } from '../traffic.ts';
import { type Diversion, patternsOn } from './nft-rules.ts';

interface Link {
  ifname: string;
  link_type: string;
  flags: string[];
  address?: string;
  mtu: number;
  addr_info: { scope: string }[];
}

/** Loopback's own address is all zeros, which no other device may have. */
const LOOPBACK_MAC = '02:00:00:00:00:01';
const MOST_DIVERSIONS = 64;

export async function listLinks(): Promise<Link[]> {
  return JSON.parse(await runTool(['ip', '-json', 'address', 'show']));
}

/** One diversion for each direction of each device that has an address, and so carries this host's own traffic. */
export async function chooseDiversions(
  traffic: SelectedTraffic,
  queued: boolean,
  { id, log }: Pick<PrepareContext, 'id' | 'log'>,
): Promise<Diversion[]> {
  const links = (await listLinks()).filter(
    ({ ifname, flags, addr_info }) =>
      flags.includes('UP') &&
      addr_info.some(({ scope }) => scope !== 'link') &&
      patternsOn(ifname, traffic.patterns).length > 0,
  );
  // A queue hands back Ethernet frames, which a tunnel such as WireGuard does not carry.
  const fits = ({ ifname, link_type }: Link): boolean =>
    /^[\w.@:+-]+$/.test(ifname) && (!queued || ['ether', 'loopback'].includes(link_type));
  const unfit = links.filter((link) => !fits(link)).map(({ ifname }) => ifname);
  if (unfit.length > 0) await refusePeersBehind(unfit, traffic.peers ?? []);
  if (unfit.length > 0 && !traffic.peers)
    log.warn(`traffic on ${unfit.join(', ')} is left alone, as it is not Ethernet`);

  const lanes = links
    .filter(fits)
    .flatMap(({ ifname, address = '', mtu }) =>
      traffic.sides.map((side) => ({
        device: ifname,
        side,
        mac: ifname === 'lo' ? LOOPBACK_MAC : address,
        mtu,
      })),
    )
    .map((diversion, index) => ({ ...diversion, name: `gr${id}${index}` }));
  if (lanes.length === 0)
    throw new Error(
      'no device on this host carries that traffic. To hit loopback, give ports, targets or a local peer',
    );
  if (lanes.length > MOST_DIVERSIONS)
    throw new Error(
      `this host has over ${MOST_DIVERSIONS / traffic.sides.length} devices with addresses, which is too many`,
    );
  return lanes;
}

async function refusePeersBehind(devices: string[], peers: string[]): Promise<void> {
  for (const peer of peers) {
    const routes = await runTool(['ip', '-json', 'route', 'get', peer.replace(/\/.*/, '')]).catch(() => '[]');
    const device: string = JSON.parse(routes)[0]?.dev;
    if (devices.includes(device))
      throw new Error(
        `${peer} is reached through ${device}, which is not Ethernet. Name the tunnel's outer peer instead`,
      );
  }
}
