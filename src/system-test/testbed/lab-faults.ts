import * as faults from '../../../faults/index.ts';
import type { Context, Fault } from '../../core/context.ts';
import { FOR_EVER } from '../../core/duration.ts';
import { SkipError } from '../../core/errors.ts';
import { during } from '../../core/faults/during.ts';
import { onEach } from '../../core/faults/metafaults.ts';
import type { Node } from '../../core/node.ts';
import { randomStream } from '../../core/random.ts';
import type { Scope } from '../../core/scope.ts';
import { ProcessTable } from '../../host/processes/find.ts';
import { namesOf } from '../../host/processes/names.ts';
import type { Target } from '../../host/processes/target.ts';
import type { Injection } from '../faults/injection.ts';
import { builtinFor } from './builtins.ts';
import type { Daemon } from './daemons.ts';
import { damageIn } from './damage.ts';

export interface LabNode {
  address: string;
  node: Node;
  daemons: Daemon[];
  /** By the wall clock. What was written later is data. */
  startedAt: number;
  startTimeout: number;
}

/** Runs an injection on all its nodes at once. It has taken hold when it has on each. */
export async function injectInLab(
  scope: Scope,
  all: LabNode[],
  injection: Injection,
  work?: Fault,
): Promise<void> {
  const { kind, nodes, daemon, seed } = injection;
  const needsProcesses = ['kill', 'pause', 'power', 'disk', 'corrupt'].includes(kind);
  const hit = all
    .filter((each) => nodes.includes(each.node.name))
    .map((each) => ({ each, targets: needsProcesses ? targetsOn(each, daemon) : [] }))
    .filter(({ targets }) => !needsProcesses || targets.length > 0);
  if (hit.length === 0)
    throw new SkipError(`${daemon ?? 'nothing'} is ${daemon ? 'not ' : ''}running on ${nodes.join(', ')}`);
  await onEach(scope, hit, ({ each, targets }, options) =>
    scope.run(work ?? faultOn(each, targets, all, injection), {
      ...options,
      node: each.node,
      stream: seed === undefined ? undefined : { seed, path: each.node.name },
    }),
  );
}

/** A node's daemons, and what has detached from them, as PostgreSQL does from Patroni. */
export function programsOn({ node, daemons }: LabNode): { name: string; pid: number }[] {
  const table = new ProcessTable();
  const orphans = table.all.filter(
    (found) => found.parent === node.anchor.pid && found.parent !== process.pid && table.mayHit(found),
  );
  return [
    ...daemons.flatMap(({ name, supervisor: { pid } }) => (pid === undefined ? [] : { name, pid })),
    ...orphans.map((found) => ({ name: namesOf(found)[0] ?? found.comm, pid: found.pid })),
  ];
}

function targetsOn(each: LabNode, daemon?: string): Target[] {
  return programsOn(each)
    .filter(({ name }) => name === (daemon ?? name))
    .map(({ pid }) => ({ pid, tree: true, startTimeout: each.startTimeout }));
}

function faultOn(each: LabNode, targets: Target[], all: LabNode[], injection: Injection): Fault {
  const { kind, duration, drops = {}, damage, seed = 0 } = injection;
  const { name, folder } = each.node;
  const addressesOf = (test: (other: string) => unknown): string[] =>
    all.filter(({ node }) => test(node.name)).map(({ address }) => address);
  switch (kind) {
    case 'partition':
      return faults.cutPeers({
        peers: addressesOf((other) => drops[name]?.includes(other)),
        direction: 'in',
        duration,
        cutSsh: true,
      });
    case 'power':
      return faults.powerCut({ path: folder, targets, restartAfter: duration });
    case 'disk':
      return faults.failDisk({ path: folder, targets, duration });
    case 'corrupt':
      return during(faults.killDaemons(targets, 'SIGKILL', FOR_EVER), async (ctx: Context) => {
        await ctx.run(damageIn(folder, each.startedAt, damage, randomStream(seed, name)));
        await ctx.sleep(duration);
      });
    default:
      return builtinFor(
        injection,
        targets,
        addressesOf((other) => other !== name),
      );
  }
}
