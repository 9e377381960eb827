import { requireTool } from '../../host/commands/tools.ts';
import { hasCapability } from '../../host/self.ts';

/** Sets up the network from its first argument, and then becomes the command. Named namespaces need a /run of their own. */
const SET_UP = `set -e
[ "$$" != 1 ] || mount -t tmpfs -o mode=755 lab /run
while read -r line; do "$0" $line; done <<<"$1"
shift; exec "$@"`;

/**
 * The command that runs another in a network of its own, where no fault can reach this machine. With `hosts`, it also
 * has its own processes and mounts, and all in there ends when it does. Host i is then the network namespace `hi`,
 * with 10.77.0.i and fd77::i on eth0, and the command's side has .254 and ::254 on br0.
 */
export function labCommand(command: readonly string[], hosts?: number): string[] {
  const lines = ['link set lo up', ...(hosts === undefined ? [] : bridged(hosts))];
  return [
    ...[requireTool('unshare'), '--net'],
    ...(hasCapability('CAP_SYS_ADMIN') ? [] : ['--user', '--map-root-user']),
    ...(hosts === undefined ? [] : ['--mount', '--pid', '--fork', '--kill-child', '--mount-proc']),
    ...[requireTool('bash'), '--norc', '-c', SET_UP, requireTool('ip'), lines.join('\n'), ...command],
  ];
}

function bridged(hosts: number): string[] {
  const addressed = (device: string, number: number): string[] => [
    `address add 10.77.0.${number}/24 dev ${device}`,
    `address add fd77::${number}/64 dev ${device} nodad`,
    `link set ${device} up`,
  ];
  const host = (number: number): string[] => [
    `netns add h${number}`,
    `link add to-h${number} up master br0 type veth peer name eth0 netns h${number}`,
    ...[...addressed('eth0', number), 'link set lo up'].map((line) => `-netns h${number} ${line}`),
  ];
  return [
    // A bridge takes the address of its lowest port unless it is given one.
    'link add br0 address 02:00:00:77:00:fe type bridge mcast_snooping 0',
    ...addressed('br0', 254),
    ...Array.from({ length: hosts }, (_, index) => host(index + 1)).flat(),
  ];
}
