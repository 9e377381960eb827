import type { Logger } from '../core/context.ts';
import type { RunEvent } from '../core/events.ts';

/** Whoever started a run: told what happens, and able to stop it. The command line is one, and a caller in code another. */
export interface Operator extends Logger {
  event(event: RunEvent): void;
  /** Shows results that come before the end. */
  show(lines: string[]): void;
  /** Takes a check's output as it comes. Without it, that is logged at the end. */
  echo?(text: string): void;
  /** Aborts when the operator next asks to stop. The reason may be a signal's name. */
  interruption(): AbortSignal;
  /** Passes on errors that nothing caught, until the function that it returns is called. */
  onCrash?(listener: (error: unknown) => void): () => void;
}

/** What a command ends with: its exit status, and its result in each format. */
export interface Result {
  status: number;
  lines?: string[];
  /** One value to a line. Without it, the lines are printed in either format. */
  json?: object | object[];
}

/** Hears nothing, and stops the run only when `signal` aborts. */
export function unattended(signal: AbortSignal = new AbortController().signal): Operator {
  const ignore = (): void => {};
  return {
    info: ignore,
    warn: ignore,
    error: ignore,
    event: ignore,
    show: ignore,
    interruption: () => signal,
  };
}
