import type { Events, Outcome, RunEvent } from '../../core/events.ts';
import { enclosing, gapIn, readEvents, readHeader } from '../../trace/read.ts';
import type { TraceHeader } from '../../trace/write.ts';
import { AgentWork } from './agents.ts';

export type Sealed<Type> = Extract<RunEvent, { type: Type }> & { seal?: unknown };

/** A built-in that took hold, or a call of a user's function. */
export interface Recorded {
  start: Sealed<'start'>;
  place: string;
  /** When it had been undone. */
  end: number;
  /** Missing if the trace stops first. */
  outcome?: Outcome;
  heldAt?: number;
  /** Seconds from taking hold until its undoing. */
  lasts: number;
  permanent?: boolean;
  labels: string[];
  /** The faults that a user's function ran. */
  inside: Recorded[];
}

/** What a replay needs of a trace. Its size follows the number of faults, not of events. */
export interface Recording {
  file: string;
  header: TraceHeader;
  faults: Recorded[];
  /** Seconds until the check began, or the run ended. */
  length: number;
  unhealthy?: Sealed<'unhealthy'>;
  check?: Events['check'];
  /** The one after `--`. */
  command?: string[];
  status?: number;
  proxies: Sealed<'proxy'>[];
  /** By the path of each invocation, and then by name. */
  drawn: Map<string, Map<string, unknown>>;
  agents: AgentWork;
  /** Why no replay of it can be the whole run. */
  gaps: string[];
}

export function readRecording(file: string, warn?: (message: string) => void): Recording {
  const recording: Recording = {
    file,
    header: readHeader(file),
    faults: [],
    length: 0,
    proxies: [],
    drawn: new Map(),
    agents: new AgentWork(),
    gaps: [gapIn(file) ?? []].flat(),
  };
  const open = new Map<string, { fault: Recorded; siblings: Recorded[] }>();
  const close = (fault: Recorded, siblings: Recorded[]): void => {
    // It comes again with its proxy, and so does what it set off.
    if (fault.start.standing) return;
    if (fault.start.node !== undefined) {
      recording.gaps.push(
        `${fault.start.name} ran in the node ${fault.start.node}, and is not repeated on this host`,
      );
      return;
    }
    if (!happened(fault) && fault.outcome === 'failed' && fault.inside.length === 0)
      recording.gaps.push(
        `${fault.start.name} failed at ${fault.place} before it took hold, and is not repeated`,
      );
    for (const kept of happened(fault) ? [fault] : fault.inside) siblings.push(kept);
  };

  for (const { event, place } of readEvents(file, warn)) {
    const { fault, siblings = [] } = open.get(event.path) ?? {};
    if (!recording.check) recording.length = Math.max(recording.length, event.at);
    recording.agents.add(event);
    if (event.type === 'start') {
      open.set(event.path, {
        fault: { start: event, place, end: event.at, lasts: 0, labels: [], inside: [] },
        siblings: enclosing(open, event.path)?.fault.inside ?? recording.faults,
      });
    } else if (fault && event.type === 'applied') {
      fault.heldAt ??= event.at;
      fault.permanent = event.permanent;
      fault.lasts = Math.max(fault.lasts, event.at - fault.heldAt + event.duration);
      fault.end = fault.heldAt + fault.lasts;
      for (const { label } of event.hits) fault.labels.push(label);
    } else if (fault && event.type === 'end') {
      fault.end = event.at;
      fault.outcome = event.outcome;
      fault.lasts =
        fault.heldAt === undefined
          ? event.at - fault.start.at
          : Math.min(fault.lasts, event.at - fault.heldAt);
      open.delete(event.path);
      close(fault, siblings);
    } else if (event.type === 'unhealthy') recording.unhealthy ??= event;
    else if (event.type === 'proxy') recording.proxies.push(event);
    else if (event.type === 'command') recording.command = event.command;
    else if (event.type === 'draw')
      recording.drawn.set(
        event.path,
        (recording.drawn.get(event.path) ?? new Map()).set(event.name, event.value),
      );
    else if (event.type === 'finish') recording.status = event.status;
    else if (event.type === 'check') {
      recording.length = Math.max(0, event.at - event.took);
      recording.check = event;
    }
  }
  for (const { fault, siblings } of [...open.values()].reverse()) close(fault, siblings);
  return recording;
}

function happened({ start: { builtin }, heldAt, outcome }: Recorded): boolean {
  if (heldAt !== undefined) return true;
  // A node's own function has no effect to show for itself.
  if (builtin === 'cluster.run') return outcome === 'ok' || outcome === 'interrupted';
  return builtin === undefined && outcome !== 'skipped';
}
