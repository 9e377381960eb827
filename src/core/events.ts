export type Level = 'info' | 'warn' | 'error';
export type Outcome = 'ok' | 'skipped' | 'failed' | 'interrupted';

/** One thing that an effect hit. `label` is for people; the other fields are for programs. */
export interface Hit {
  label: string;
  pids?: number[];
  ports?: number[];
}

/** What an effect measured, such as `{ packets: 12 }` or `{ downtime: 3.1 }`. */
export type Measures = Record<string, number>;

/**
 * Everything that a run can record, by `type`. A room with events of its own adds them here through
 * `declare module`. No event may hold an environment or a token.
 */
export interface Events {
  /** A built-in began (`builtin` and its `parameters`, as given), or a user's own function did. */
  start: { name: string; export?: string; builtin?: string; parameters?: unknown };
  /** `inner` marks an outcome that only passes on those of the faults inside this one. */
  end: { name: string; outcome: Outcome; error?: string; inner?: boolean };
  decision: { choice: string | null };
  /** An occasion passed without its fault being started. `failed` if an error was why. */
  skip: { reason: string; failed?: true };
  applied: {
    effect: string;
    id: string;
    summary: string;
    hits: Hit[];
    duration: number;
    permanent?: boolean;
    /** Set where a conductor records a node's effect. */
    node?: string;
  };
  reverted: { effect: string; id: string; summary: string; measures?: Measures; node?: string };
  'undo-failed': { error: string };
  log: { level: Level; message: string };
  /** The last event of a run that was not killed. */
  finish: { status: number; error?: string };
}

export type EventBody = { [Type in keyof Events]: { type: Type } & Events[Type] }[keyof Events];

/** `at` is in seconds since the run began, and `path` is that of the scope that recorded it. */
export type RunEvent = EventBody & { at: number; path: string };
