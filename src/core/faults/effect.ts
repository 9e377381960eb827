import type { ControlPath, Logger } from '../context.ts';
import type { EventBody, Hit, Measures } from '../events.ts';
import { onNode } from '../node.ts';
import type { Random } from '../random.ts';
import type { Scope } from '../scope.ts';
import { hold } from './hold.ts';

export type Namespace = 'pid' | 'net' | 'mnt';
export type Later<Value> = Value | Promise<Value>;

/** One kind of change to the machine. `State` and `Notes` are plain JSON: another process may revert it. */
export interface Effect<Parameters = never, State = unknown, Notes extends object = object> {
  /** Names the effect in the journal, so it never changes. Letters and hyphens only. */
  kind: string;
  /** The namespaces that a process must share with the owner to revert it. */
  namespaces: readonly Namespace[];
  /** Whether a reboot leaves the change standing. Such an entry is flushed to disk before `apply`. */
  survivesReboot?: boolean;
  /** Whether one such change may rest on another, so that a healer undoes the newest first. */
  nests?: boolean;
  /** Read-only: resolves targets and gathers what undoing needs. This is also the dry run. */
  prepare(parameters: Parameters, ctx: PrepareContext<State, Notes>): Later<Plan<State>>;
  apply(state: State, ctx: EffectContext<State, Notes>): Later<void>;
  /** Reads back that the change took hold, and throws if it did not. */
  verify(state: State, ctx: EffectContext<State, Notes>): Later<void>;
  /** Is asked every so often while the change is held, and at its end. Throws for a lapse that cannot be mended. */
  inspect?(state: State, ctx: EffectContext<State, Notes>): Later<Lapse | undefined>;
  /** Runs while the change is held, until `ctx.signal` aborts. Settling sooner ends or fails the fault. */
  watch?(state: State, ctx: EffectContext<State, Notes>): Promise<void>;
  /** Safe twice, before `apply`, and after half of it. Throws if the change still stands. */
  revert(state: State, ctx: EffectContext<State, Notes>): Later<Measures | undefined>;
}

/** How a change has stopped holding. */
export interface Lapse {
  reason: string;
  /** Puts the change back for the seconds that it has left, and reads it back. */
  mend(remaining: number): Later<unknown>;
}

export interface Plan<State> {
  state: State;
  /** One line for logs and `status`, such as `pause etcd (pid 12)`. */
  summary: string;
  hits: Hit[];
  /** Seconds from taking hold to reverting. */
  duration: number;
  /** Further lines for a dry run: rules, commands, the way of restarting. */
  details?: string[];
  /** Resources that take one holder at a time, across processes. */
  exclusive?: string[];
  /** Damage that is left standing on purpose. */
  permanent?: boolean;
  /** The container that it hits, which the log and the report then name. */
  node?: string;
}

interface Shared<State, Notes> {
  /** The effect's own id: short, and safe in file and chain names. */
  readonly id: string;
  readonly signal: AbortSignal;
  readonly log: Logger;
  /**
   * What `read` finds in the other effects that are in force here, whoever owns them: those of this kind, or
   * of `kind`. One on which it throws is damaged, and is left out.
   */
  others<Found, Theirs = State, TheirNotes = Notes>(
    read: (state: Theirs, notes: Partial<TheirNotes>) => Found | Found[],
    kind?: string,
  ): Found[];
}

export interface PrepareContext<State = unknown, Notes = object> extends Shared<State, Notes> {
  readonly random: Random;
  /** For a draw that also depends on the machine. In a replay, `choose` is given the recorded value. */
  draw: Scope['draw'];
  readonly spared: readonly ControlPath[];
  /** The state folder. */
  readonly folder: string;
}

export interface EffectContext<State = unknown, Notes = object> extends Shared<State, Notes> {
  /** What has been noted so far, by this process or by one that died. */
  readonly notes: Partial<Notes>;
  /** Journals progress, even on a full disk. Throws if another process has taken the effect over. */
  note(notes: Partial<Notes>): void;
  /** Missing where another process heals the effect, and has no trace. */
  record?(event: EventBody): void;
  /** Tells the effects of every run that something is gremlins' own doing, such as the death of a process. */
  announce(names: string[]): void;
  wasAnnounced(name: string): boolean;
}

/** The journal, as the core needs it. */
export interface Journal {
  /** The state folder, where an effect may keep files of its own. */
  readonly folder: string;
  newId(): string;
  /** The parts of an effect's context that concern other effects. */
  neighbours(effect: Effect, id: string): Neighbours;
  /** Returns once the effect is on disk and watched. */
  add(effect: Effect, id: string, plan: Plan<unknown>, path: string): JournalledEffect;
  /** Has `status` show something that ends with this process, and so needs no undo. Returns what takes it off. */
  list(listing: Listing): () => void;
}

export type Neighbours = Pick<EffectContext, 'others' | 'announce' | 'wasAnnounced'>;

export interface Listing {
  id: string;
  effect: string;
  summary: string;
  hits: Hit[];
  path: string;
  /** Missing if it lasts as long as the process. */
  duration?: number;
}

export interface JournalledEffect {
  readonly notes: object;
  note(notes: object): void;
  /** Starts the effect's time. */
  hold(): void;
  /** False once a healer has taken it over. */
  isOurs(): boolean;
  /** Journals that `apply` makes the change again. Throws, before that is called, if it cannot be journalled. */
  reapply(apply: () => Later<unknown>): Promise<void>;
  /** Reverts it, unless another process has, and takes it off the journal. */
  end(revert: () => Later<Measures | undefined>): Promise<Measures | undefined>;
}

/** An effect that several faults share, each turning its own parameters into those that it takes. */
export function adapt<Parameters, Shared, State, Notes extends object>(
  effect: Effect<Shared, State, Notes>,
  convert: (parameters: Parameters, ctx: PrepareContext<State, Notes>) => Later<Shared>,
): Effect<Parameters, State, Notes> {
  return {
    ...effect,
    prepare: async (parameters, ctx) => effect.prepare(await convert(parameters, ctx), ctx),
  };
}

/** Applies an effect, holds it for its duration, and reverts it when `scope` is left. `ready` is awaited before any change. */
export async function inject<Parameters>(
  scope: Scope,
  effect: Effect<Parameters>,
  parameters: Parameters,
  ready?: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const { journal } = scope.runtime;
  const id = journal.newId();
  const plan = await prepare(scope, effect, parameters, id);
  if (ready) await ready(scope.signal);
  plan.duration = Math.max(0, Math.min(plan.duration, scope.deadline - scope.clock.now()));
  const { state, summary, hits, duration, permanent, node } = plan;
  scope.signal.throwIfAborted();

  const entry = journal.add(effect, id, plan, scope.path);
  const context = (signal: AbortSignal): EffectContext => ({
    ...shared(scope, effect, id),
    signal,
    notes: entry.notes,
    note: entry.note,
    record: (event) => scope.record(event),
  });
  let held = false;
  let holding: Promise<void> | undefined;
  scope.defer(async (signal) => {
    // A change that is being put back must not overtake its own undo.
    await holding?.catch(() => {});
    const measures = await entry.end(() => onNode(scope.node, () => effect.revert(state, context(signal))));
    if (held && !permanent)
      scope.record({ type: 'reverted', effect: effect.kind, id, summary, measures, node });
  });
  await effect.apply(state, context(scope.signal));
  await effect.verify(state, context(scope.signal));

  const end = scope.clock.now() + duration;
  entry.hold();
  held = true;
  scope.record({ type: 'applied', effect: effect.kind, id, summary, hits, duration, permanent, node });
  scope.tookHold(permanent);
  const ctx = context(scope.signal);
  const inspect = effect.inspect && duration > 0 ? () => effect.inspect?.(state, ctx) : undefined;
  holding = hold(scope, entry, { effect: effect.kind, id, summary, end, inspect });
  await (effect.watch ? Promise.race([holding, effect.watch(state, ctx)]) : holding);
}

export function prepare<Parameters>(
  scope: Scope,
  effect: Effect<Parameters>,
  parameters: Parameters,
  id: string,
): Later<Plan<unknown>> {
  return effect.prepare(parameters, {
    ...shared(scope, effect, id),
    spared: scope.spared,
    folder: scope.runtime.journal.folder,
    draw: (name, choose) => scope.draw(name, choose),
    get random() {
      return scope.random;
    },
  });
}

function shared(scope: Scope, effect: Effect, id: string): Shared<unknown, object> & Neighbours {
  return { id, signal: scope.signal, log: scope.log, ...scope.runtime.journal.neighbours(effect, id) };
}
