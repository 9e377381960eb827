import type { Events, RunEvent } from '../../core/events.ts';
import { redact } from '../../core/redact.ts';

type Start = Events['start'] & { path: string };

/** What agents ran when they were asked for a fault by its name, so that a replay can tell when that has changed. */
export class AgentWork {
  /** By the conductor's path and the node: the outermost faults that began. */
  readonly #parts = new Map<string, { path: string; node: string; starts: Start[] }>();

  readonly add = (event: RunEvent): void => {
    if (event.type !== 'node') return;
    const { path, node } = event;
    const part = this.#parts.get(`${path} ${node}`) ?? { path, node, starts: [] };
    this.#parts.set(`${path} ${node}`, part);
    const inner = event.event as RunEvent;
    // A partition's cuts are the conductor's own choice.
    if (inner.type !== 'start' || (inner.builtin === 'cutPeers' && inner.export === undefined)) return;
    if (!part.starts.some((outer) => inner.path.startsWith(`${outer.path}/`))) part.starts.push(inner);
  };

  /** The first thing that a node did otherwise than in `recorded`. One that `wasCut` short may have done less. */
  differenceFrom(recorded: AgentWork, wasCut: (path: string) => boolean): string | undefined {
    for (const [key, { path, node, starts }] of this.#parts) {
      const before = recorded.#parts.get(key)?.starts;
      if (!before) continue;
      const lengths = [starts.length, before.length];
      const count = wasCut(path) ? Math.min(...lengths) : Math.max(...lengths);
      for (let index = 0; index < count; index++) {
        const [now, then] = [starts[index], before[index]];
        const isEdited = now?.digest && then?.digest && now.digest !== then.digest;
        if (isEdited) return `on ${node}, ${describe(now)} is not the function that it was`;
        if (describe(now) !== describe(then))
          return `${node} now runs ${describe(now)}, where it ran ${describe(then)}`;
      }
    }
    return undefined;
  }
}

function describe(start: Start | undefined): string {
  if (!start) return 'nothing';
  return start.builtin
    ? redact(`${start.builtin}(${JSON.stringify(start.parameters)})`)
    : `the function ${start.name}`;
}
