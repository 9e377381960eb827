import type { Fault, Profile, Trigger } from '../core/context.ts';
import { faults, metafaults, triggers } from '../index.ts';
import { ask } from './ask.ts';
import type { DemoNode } from './cluster.ts';

export interface Writes {
  acknowledged: number[];
  failed: number;
}

/** Faults on one node at a time, beside a client that writes to all of them. */
export function demoProfile(nodes: DemoNode[], folder: string, cuts: boolean, writes: Writes): Profile {
  const choices = nodes.flatMap(({ name }): [number, Fault][] => {
    // The folder is new and private, so this can match no process but the demo's own.
    const target = { name, args: folder };
    return [
      [3, faults.killDaemons([target], 'SIGKILL', 1.5)],
      [2, faults.pauseDaemons([target], 1.5)],
      [cuts ? 3 : 0, faults.dropPacketsToDaemons([target], 1.5)],
    ];
  });
  return [triggers.Periodic('500ms', metafaults.pickFault(choices)), client(nodes, writes)];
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
