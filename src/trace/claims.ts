import type { RunEvent } from '../core/events.ts';
import { seal } from './seal.ts';
import type { TraceHeader } from './write.ts';

export type Origin = Pick<TraceHeader, 'directory' | 'modules' | 'expressions'>;

/**
 * The built-ins that any trace may ask for: they end, run nothing, write no file and send nothing. A
 * built-in that is missing here needs a seal, so a new one is safe until somebody has thought about it.
 */
export const HARMLESS = new Set([
  'burnCpu',
  'cutPeers',
  'delayPackets',
  'dropPacketsToDaemons',
  'eatMemory',
  'failDns',
  'failNetwork',
  'isolateDaemons',
  'killDaemons',
  'limitBandwidth',
  'losePackets',
  'pauseDaemons',
  'resetConnections',
  'restartDaemons',
  'slowDisk',
  'throttleCpu',
  'whenHealthy',
]);

/** The parameters that give up the exemption of SSH, with the value that does it. */
const LOCK_OUTS = new Map<string, unknown>([
  ['bastion', null],
  ['cutSsh', true],
  ['spareSsh', false],
]);

/** What a seal on this event must cover, or undefined for an event that needs none. */
export function claimOf(event: RunEvent, { directory, modules, expressions }: Origin): unknown {
  if ('recall' in event && event.recall !== undefined) {
    const { recall, parameters, rules } = event as { recall: string; parameters?: unknown; rules?: string };
    return ['recall', directory, modules, expressions, recall, parameters, rules];
  }
  if (event.type === 'proxy') return ['proxy', directory, event.options, event.rules];
  if (event.type === 'unhealthy') return event.check && ['probe', directory, event.check];
  if (event.type !== 'start') return undefined;
  const { builtin, parameters } = event;
  if (builtin === undefined) return event.export && ['function', directory, modules, event.export];
  const harmless = HARMLESS.has(builtin) && powersIn(parameters).length === 0;
  return harmless ? undefined : ['builtin', directory, builtin, parameters];
}

/** The event as a trace holds it. */
export function withSeal(event: RunEvent, origin: Origin, folder: string): RunEvent & { seal?: string } {
  const claim = claimOf(event, origin);
  return claim ? { ...event, seal: seal(folder, claim) } : event;
}

/** The parameters that make a harmless fault run a command or cut the operator off. */
export function powersIn(parameters: unknown): [key: string, value: unknown][] {
  return entriesIn(parameters).filter(([key, value]) => key === 'start' || LOCK_OUTS.get(key) === value);
}

/** Every key of a JSON value, at any depth. */
export function entriesIn(json: unknown): [key: string, value: unknown][] {
  const entries: [string, unknown][] = [['', json]];
  for (const [, holder] of entries) {
    if (typeof holder === 'object' && holder !== null)
      for (const entry of Object.entries(holder)) entries.push(entry);
  }
  return entries.slice(1);
}
