import { join } from 'node:path';
import * as faults from '../../../faults/index.ts';
import type { Fault, Profile, Trigger } from '../../core/context.ts';
import { formatDuration, period } from '../../core/duration.ts';
import { messageOf } from '../../core/errors.ts';
import { pickFault } from '../../core/faults/metafaults.ts';
import { runProfile } from '../../core/faults/trigger.ts';
import { validate } from '../../core/validate.ts';
import { Child } from '../../host/commands/child.ts';
import { requireTool, runTool } from '../../host/commands/tools.ts';
import { iptablesProgram } from '../../host/network/firewall/iptables.ts';
import { labCommand } from '../../nodes/local/lab.ts';
import { type LocalCluster, openLauncher } from '../../nodes/local/launcher.ts';
import { awaitPort, claimPort } from '../../nodes/local/ports.ts';
import { PACKAGE_ROOT } from '../../package.ts';
import type { Operator, Result } from '../../run/operator.ts';
import type { SessionOptions } from '../../run/options.ts';
import { runSummarized } from '../../run/summary.ts';
import { Periodic } from '../../triggers/periodic.ts';
import { ask } from './ask.ts';

export interface DemoOptions extends SessionOptions {
  for: string;
  buggy?: boolean;
  /** This process has a network of its own. */
  isolated?: boolean;
}

export interface DemoNode {
  name: string;
  port: number;
}

/** Breaks the store while a client writes to it, and counts what it lost. Only the trace stays. */
export async function runDemo(options: DemoOptions, operator: Operator): Promise<Result> {
  const { buggy = false, isolated = false } = options;
  const limit = validate('--for', period, options.for);
  const obstacle = isolated ? undefined : await obstacleToCuts();
  if (!isolated && !obstacle) return rerunIsolated();
  if (obstacle) operator.warn(`this demo has no network cuts: ${obstacle}`);
  const kinds = isolated
    ? 'kills, pauses and, in a private network namespace, network cuts'
    : 'kills and pauses';
  operator.info(`a client writes to a three-node store for ${formatDuration(limit)}, under ${kinds}`);

  const cluster = await openLauncher('demo', '/');
  const { folder } = cluster;
  // A journal of its own: the demo neither heals nor is halted with the host's real faults.
  process.env.GREMLINS_STATE_DIR = join(folder, 'state');
  try {
    const nodes = await startNodes(cluster, buggy);
    const writes: Writes = { acknowledged: [], failed: 0 };
    const counts = { acknowledged: 0, lost: 0 };
    const verify = async (): Promise<void> => {
      const acknowledged = [...writes.acknowledged];
      const kept = await readValues(nodes);
      counts.acknowledged = acknowledged.length;
      counts.lost = acknowledged.filter((value) => !kept.has(value)).length;
      if (counts.lost > 0) throw new Error(`${counts.lost} acknowledged writes were lost`);
    };
    const session = { trace: `${folder}.jsonl`, ...options, limit, verify, daemon: true, replay: undefined };
    const profile = demoProfile(nodes, folder, isolated, writes);
    const {
      status,
      lines = [],
      json,
    } = await runSummarized(session, operator, (root) => runProfile(root, profile));
    if (!buggy && counts.lost === 0) operator.info('to see a store that does lose writes, add --buggy');
    const written = `writes: ${counts.acknowledged} acknowledged, ${counts.lost} lost`;
    return { status, json: [json, counts], lines: [...lines, written] };
  } finally {
    await cluster.close();
  }
}

async function startNodes({ folder, loggingTo }: LocalCluster, buggy: boolean): Promise<DemoNode[]> {
  const nodes: DemoNode[] = [];
  // The ports are claimed for as long as this process lasts.
  for (const number of [1, 2, 3])
    nodes.push({ name: `store-${number}`, port: await claimPort({ defer() {} }) });
  for (const { name, port } of nodes) {
    const peers = nodes.map((node) => node.port).filter((peer) => peer !== port);
    const values = [
      join(PACKAGE_ROOT, 'dist/demo-store.js'),
      folder,
      buggy ? 'buggy' : 'sound',
      port,
      ...peers,
    ];
    loggingTo(folder)(name, [process.execPath, ...values.map(String)], name);
  }
  await readValues(nodes);
  return nodes;
}

/** Every value that any node holds. */
async function readValues(nodes: DemoNode[]): Promise<Set<number>> {
  const read = async ({ name, port }: DemoNode): Promise<number[]> => {
    if (!(await awaitPort(port, 30, () => true))) throw new Error(`${name} of the demo does not answer`);
    return (await ask(port, '/read', 30)).split('\n').filter(Boolean).map(Number);
  };
  return new Set((await Promise.all(nodes.map(read))).flat());
}

/** Why the demo cannot have a network of its own with a firewall, or undefined if it can. */
async function obstacleToCuts(): Promise<string | undefined> {
  try {
    await runTool(
      labCommand([requireTool(iptablesProgram(4)), '--wait', '-t', 'mangle', '-A', 'INPUT', '-j', 'RETURN']),
    );
    return undefined;
  } catch (error) {
    return messageOf(error).split('\n')[0];
  }
}

/** Runs this same command again in a network of its own. */
async function rerunIsolated(): Promise<Result> {
  const again = labCommand([process.execPath, ...process.argv.slice(1), '--isolated']);
  const child = new Child([requireTool('setpriv'), '--pdeathsig=TERM', ...again], {});
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const)
    process.on(name, () => child.signal(name, child.family().slice(0, 1)));
  await child.exited;
  return { status: child.status ?? 1 };
}

export interface Writes {
  acknowledged: number[];
  failed: number;
}

/** Faults on one node at a time, beside a client that writes to all of them. */
function demoProfile(nodes: DemoNode[], folder: string, cuts: boolean, writes: Writes): Profile {
  const choices = nodes.flatMap(({ name }): [number, Fault][] => {
    // The folder is new and private, so this can match no process but the demo's own.
    const target = { name, args: folder };
    return [
      [3, faults.killDaemons([target], 'SIGKILL', 1.5)],
      [2, faults.pauseDaemons([target], 1.5)],
      [cuts ? 3 : 0, faults.dropPacketsToDaemons([target], 1.5)],
    ];
  });
  return [Periodic('500ms', pickFault(choices)), client(nodes, writes)];
}

function client(nodes: DemoNode[], writes: Writes): Trigger {
  return async (ctx) => {
    for (let value = 1; ; value++) {
      ask(ctx.random.pick(nodes).port, `/write/${value}`).then(
        () => writes.acknowledged.push(value),
        () => writes.failed++,
      );
      if (value % 200 === 0)
        ctx.log.info(`client: ${writes.acknowledged.length} writes acknowledged, ${writes.failed} failed`);
      await ctx.sleep('10ms');
    }
  };
}
