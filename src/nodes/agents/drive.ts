import type { Context } from '../../core/context.ts';
import { formatDuration } from '../../core/duration.ts';
import { messageOf } from '../../core/errors.ts';
import type { RunEvent } from '../../core/events.ts';
import { makeFault } from '../../core/faults/fault.ts';
import { all } from '../../core/faults/metafaults.ts';
import { randomStream } from '../../core/random.ts';
import type { Scope } from '../../core/scope.ts';
import type { Access } from './access.ts';
import { connect, type NodeClient } from './client.ts';
import { ANSWERS, fullName } from './protocol.ts';
import type { PartitionRecord, RunRecord } from './record.ts';
import { runOnNode } from './remote-run.ts';

declare module '../../core/events.ts' {
  interface Events {
    /** An event on a node during its part, as that node traced it. */
    node: { node: string; event: object };
  }
}

/** What one node is asked for. */
interface Part {
  node: NodeClient;
  request: { fault: string; parameters?: object; seed?: number };
  /** Replaces the node's own words for its effect, which are a list of addresses. */
  summary?: string;
}

type Recorded = RunRecord | PartitionRecord;

/** Runs every node's part at once. If one fails, the others are rolled back. */
export async function drive(scope: Scope, record: Recorded, token?: string): Promise<void> {
  const parts = await partsOf(record, connect(record, token), scope.signal);
  const conducts = Object.values(record.nodes).map(({ url }) => {
    const { hostname, port, protocol } = new URL(url);
    return { host: hostname, port: Number(port || (protocol === 'https:' ? 443 : 80)) };
  });
  const faults = parts.map((part) =>
    makeFault({
      name: part.node.name,
      body(ctx: Context) {
        const request = { ...part.request, lease: record.lease, conducts };
        return runOnNode(ctx.scope, part.node, request, (event) => mirror(scope, part, event));
      },
    }),
  );
  if ('fault' in record) scope.log.info(`run ${record.fault} on ${record.on.join(', ')}`);
  // In a scope of their own, so that the summary counts this as one fault, and not as a wrapper of others.
  await scope.enter('nodes', (inner) => inner.run(all(...faults)));
}

/** Asks each node whether it could take its part, and changes nothing. */
export async function describe(scope: Scope, record: Recorded, token?: string): Promise<string[]> {
  const { signal } = scope;
  const parts = await partsOf(record, connect(record, token), signal);
  await everyNode(parts, async ({ node, request }) => {
    const { faults, maxDuration } = await node.ask(ANSWERS.faults, '/v1/faults', { method: 'GET', signal });
    const known = faults.map(({ name }) => name);
    const name = fullName(known, request.fault);
    if (!name)
      throw new Error(`${node.name} has no fault ${request.fault}. Known: ${known.join(', ') || 'none'}`);
    if (!request.parameters && faults[known.indexOf(name)]?.parameters.length)
      throw new Error(`${name} needs parameters on ${node.name}. Use isolate or partition`);
    if ('duration' in record && record.duration > maxDuration)
      throw new Error(`${node.name} cuts for at most ${formatDuration(maxDuration)}, its maxDuration`);
  });
  if ('fault' in record) return [`run ${record.fault} on ${record.on.join(', ')}`];
  return [
    `partition the nodes for ${formatDuration(record.duration)}`,
    ...parts.map(({ node, summary }) => `${node.name}: ${summary}`),
  ];
}

async function partsOf(
  record: Recorded,
  clients: Map<string, NodeClient>,
  signal: AbortSignal,
): Promise<Part[]> {
  const client = (name: string): NodeClient => clients.get(name) as NodeClient;
  if ('fault' in record) {
    return record.on.map((name) => {
      const seed = randomStream(record.seed, name).integer(0, 2 ** 32 - 1);
      return { node: client(name), request: { fault: record.fault, seed } };
    });
  }
  const cuts = Object.entries(record.drops).filter(([, senders]) => senders.length > 0);
  const addresses = await addressesOf(record, [...new Set(cuts.flat(2))].map(client), signal);
  return cuts.map(([name, senders]) => {
    const peers = senders.flatMap(addresses);
    return {
      node: client(name),
      // Dropped on arrival, as a broken link does it. A drop on the way out would give the sender an error.
      request: { fault: 'cutPeers', parameters: { peers, duration: record.duration, direction: 'in' } },
      summary: `drop packets from ${senders.join(', ')}`,
    };
  });
}

/** Asked afresh for each partition, which also finds a node that is down before any other is touched. */
async function addressesOf(
  { nodes }: Access,
  involved: NodeClient[],
  signal: AbortSignal,
): Promise<(name: string) => string[]> {
  const reported = new Map<string, string[]>();
  const holders = new Map<string, number>();
  await everyNode(involved, async (node) => {
    const { addresses } = await node.ask(ANSWERS.status, '/v1/status', { method: 'GET', signal });
    reported.set(node.name, addresses);
    for (const address of new Set(addresses)) holders.set(address, (holders.get(address) ?? 0) + 1);
  }).finally(() => signal.throwIfAborted());
  return (name) => {
    // An address that several nodes have, such as Docker's 172.17.0.1, stands for none of them.
    const own = nodes[name]?.addresses ?? reported.get(name)?.filter((address) => holders.get(address) === 1);
    if (own?.length) return own;
    throw new Error(`${name} has no address of its own to cut. Nodes on one host cannot be partitioned`);
  };
}

/** Throws with every node's complaint, not only the first. */
async function everyNode<Item>(items: Item[], ask: (item: Item) => Promise<void>): Promise<void> {
  const results = await Promise.allSettled(items.map(ask));
  const problems = results.flatMap((result) =>
    result.status === 'rejected' ? messageOf(result.reason) : [],
  );
  if (problems.length > 0) throw new Error(problems.join('; '));
}

/** A node's effects become the conductor's own events. The rest is wrapped, or a replay would run it here. */
function mirror(scope: Scope, part: Part, event: RunEvent): void {
  const { name: node } = part.node;
  if (event.type !== 'applied' && event.type !== 'reverted' && event.type !== 'lapsed') {
    scope.record({ type: 'node', node, event });
    return;
  }
  const { at: _at, path: _path, ...body } = event;
  const own = { node, id: `${node}:${body.id}`, summary: `${node}: ${part.summary ?? body.summary}` };
  if (body.type !== 'applied') scope.record({ ...body, ...own });
  else {
    const hits = part.summary
      ? [{ label: node }]
      : body.hits.map((hit) => ({ ...hit, label: `${node}: ${hit.label}` }));
    scope.record({ ...body, ...own, hits });
  }
}
