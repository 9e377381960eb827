import { formatDuration } from '../core/duration.ts';
import type { Level, Measures, RunEvent } from '../core/events.ts';

export interface LogLine {
  level: Level;
  message: string;
}

/** A gRPC fault has one for each alteration. The trace keeps them all. */
const MEASURES_SHOWN = 6;

/** An event in words, or undefined for one that only the trace needs. */
export function narrate(event: RunEvent): LogLine | undefined {
  const name = event.path.slice(event.path.lastIndexOf('/') + 1).replace(/#\d+$/, '');
  const line = (level: Level, message: string): LogLine => ({
    level,
    message: /^\d*$/.test(name) ? message : `${name}: ${message}`,
  });
  switch (event.type) {
    case 'log':
      return line(event.level, event.message);
    case 'start':
      return event.builtin ? undefined : line('info', 'started');
    case 'applied': {
      const time = event.duration > 0 ? ` for ${formatDuration(event.duration)}` : '';
      return line('info', `${event.summary}${event.permanent ? '; this is not undone' : time}`);
    }
    case 'reverted': {
      const idle = event.measures?.packets === 0 || event.measures?.calls === 0;
      return line(
        idle ? 'warn' : 'info',
        `${event.node ? `${event.node}: ` : ''}ended${describeMeasures(event.measures)}${idle ? ': it hit no traffic' : ''}`,
      );
    }
    case 'end':
      if (event.inner || event.error === undefined) return undefined;
      return event.outcome === 'skipped'
        ? line('warn', `skipped: ${event.error}`)
        : line('error', event.error);
    case 'skip':
      return event.failed ? line('error', event.reason) : line('warn', `skipped: ${event.reason}`);
    case 'lapsed':
      return line(
        'warn',
        `${event.node ? `${event.node}: ` : ''}${event.reason}; put back after at most ${formatDuration(event.gap)}`,
      );
    case 'inconclusive':
      return line('warn', event.reason);
    case 'undo-failed':
      return line('error', event.error);
    default:
      return undefined;
  }
}

export function describeMeasures(measures: Measures = {}): string {
  const parts = Object.entries(measures).map(([name, value]) =>
    name === 'downtime' ? `down for ${formatDuration(value)}` : `${value} ${name}`,
  );
  if (parts.length > MEASURES_SHOWN)
    parts.splice(MEASURES_SHOWN, Infinity, `and ${parts.length - MEASURES_SHOWN} more`);
  return parts.length > 0 ? ` (${parts.join(', ')})` : '';
}

export function textLine({ level, message }: LogLine): string {
  return `${{ info: '', warn: 'warning: ', error: 'error: ' }[level]}${printable(message)}`;
}

/** Process names and users' text must not forge a line or steer the terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Rows with their columns lined up. */
export function table(rows: string[][], indent = ''): string[] {
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  return rows.map((row) =>
    `${indent}${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ')}`.trimEnd(),
  );
}
