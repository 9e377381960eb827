import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../core/errors.ts';
import { requireFreezer } from '../host/disks/freeze.ts';
import { iptablesProgram, requirePrivilege } from '../host/network/firewall.ts';
import { hasNetem } from '../host/network/relay.ts';
import { requireOwnMachine } from '../host/reboot.ts';
import { hierarchyOf } from '../host/resources/enclosure.ts';
import { hasCapability } from '../host/self.ts';
import { requireOwnClock } from '../host/skew.ts';
import { requireTool, runTool } from '../host/tools.ts';
import type { Check } from './checkup.ts';

const VETH = 'ip link add near type veth peer name far';
const MIRRED =
  'tc qdisc add dev far ingress; tc filter add dev far ingress u32 match u32 0 0 action mirred ingress redirect dev lo';

export const GREY_CHECKS: Check[] = [
  {
    ability: 'lose packets',
    async look() {
      const chain =
        'chain c { type filter hook egress device lo priority 0; numgen random mod 2 < 1 fwd to near; }';
      await tryOut(
        ['ip', 'nft'],
        `${VETH}; echo 'table netdev t { ${chain}\n}' | nft -f -`,
        'It needs Linux 5.16 and nft 1.0.1',
      );
      return runTool(['nft', '--version']);
    },
  },
  {
    ability: 'limit bandwidth',
    async look() {
      const script = `${VETH}; ${MIRRED}; tc qdisc add dev near root tbf rate 1mbit burst 2k limit 2k`;
      await tryOut(
        ['ip', 'tc', 'nft'],
        script,
        'Try: sudo modprobe -a veth sch_tbf sch_ingress cls_u32 act_mirred',
      );
      return 'tbf';
    },
  },
  {
    ability: 'delay packets',
    async look() {
      await tryOut(
        ['ip', 'tc', 'nft'],
        `${VETH}; ${MIRRED}`,
        'Try: sudo modprobe -a veth sch_ingress cls_u32 act_mirred',
      );
      if (await hasNetem()) return 'netem';
      await tryOut(['socat'], 'ip tuntap add relay mode tap', 'Try: sudo modprobe tun');
      return 'by the relay; duplicate, reorder and corrupt need netem (sudo modprobe sch_netem)';
    },
  },
  {
    ability: 'reset connections and fail DNS',
    async look() {
      const program = iptablesProgram(4);
      await tryOut(
        [program, 'ss'],
        `${program} --wait -A INPUT -p tcp -j REJECT --reject-with tcp-reset`,
        'Try: sudo modprobe ipt_REJECT',
      );
      return 'REJECT';
    },
  },
  {
    ability: 'isolate a process',
    async look() {
      const program = iptablesProgram(4);
      await tryOut(
        [program],
        `${program} --wait -t mangle -A OUTPUT -m cgroup --path /`,
        'Try: sudo modprobe xt_cgroup',
      );
      return `xt_cgroup, and cgroup v2 in ${hierarchyOf(process.pid, 'gremlins').mount}`;
    },
  },
  { ability: 'burn CPU and eat memory', look: () => ['stress-ng', 'choom'].map(requireTool).join(', ') },
  { ability: "throttle a process's CPU", look: () => controller('cpu', 'cpu') },
  { ability: "slow a process's disk", look: () => controller('blkio', 'io') },
  { ability: 'fill a disk', look: () => requireTool('fallocate') },
  { ability: 'freeze a disk', look: requireFreezer },
  {
    ability: 'skew the clock',
    look() {
      requireOwnClock();
      return "it is this host's own";
    },
  },
  {
    ability: 'reboot',
    look() {
      requireOwnMachine();
      return 'running as root, outside a container';
    },
  },
];

/** Tried for real, in a network namespace that lasts for this one script. */
async function tryOut(tools: string[], script: string, cure: string): Promise<void> {
  tools.forEach(requireTool);
  requirePrivilege();
  if (!hasCapability('CAP_SYS_ADMIN'))
    throw new Error('it may work, but trying it out takes a network namespace, and so CAP_SYS_ADMIN');
  await runTool(['unshare', '--net', 'bash', '--norc', '-ec', script]).catch((error: unknown) => {
    throw new Error(`${messageOf(error).split('\n')[0]?.replace(/\.$/, '')}. ${cure}`);
  });
}

function controller(version1: string, version2: string): string {
  const { mount, controllers } = hierarchyOf(process.pid, 'gremlins', version1);
  if (controllers.length > 0) return `cgroup v1, in ${mount}`;
  if (readFileSync(join(mount, 'cgroup.controllers'), 'utf8').split(/\s/).includes(version2))
    return `cgroup v2, in ${mount}`;
  throw new Error(`this kernel offers no ${version2} controller in ${mount}`);
}
