import { fstatSync } from 'node:fs';
import { isatty } from 'node:tty';
import type { Logger } from '../core/context.ts';
import type { Level, RunEvent } from '../core/events.ts';
import { writeLog } from '../host/stderr.ts';
import { writeJson } from '../input/json.ts';
import { type LogLine, narrate, printable, textLine } from '../run/log.ts';
import { Countdown } from './countdown.ts';

export type LogFormat = 'text' | 'json';

export interface Log extends Logger {
  event(event: RunEvent): void;
  close(): void;
}

const SYSLOG_PRIORITY: Record<Level, string> = { info: '<6>', warn: '<4>', error: '<3>' };

/** The log on standard error. `timed` puts the time before each line of text. */
export function openLog({
  format = 'text',
  timed = true,
}: {
  format?: LogFormat;
  timed?: boolean;
} = {}): Log {
  const journald = isJournald();
  const countdown =
    format === 'text' && isatty(2) && process.env.TERM !== 'dumb' ? new Countdown() : undefined;
  const write = (line: LogLine, event?: RunEvent): void => {
    const now = new Date();
    const priority = journald ? SYSLOG_PRIORITY[line.level] : '';
    const time = timed && !journald ? `${now.toTimeString().slice(0, 8)} ` : '';
    countdown?.clear();
    writeLog(
      `${priority}${format === 'json' ? JSON.stringify({ time: now, ...event, ...line }) : time + textLine(line)}\n`,
    );
  };
  const at = (level: Level) => (message: string) => write({ level, message });
  return {
    info: at('info'),
    warn: at('warn'),
    error: at('error'),
    event(event) {
      const line = narrate(event);
      if (line) write(line, event);
      countdown?.follow(event);
    },
    close: () => countdown?.close(),
  };
}

/** Results go to standard output, one line each. */
export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function printJson(value: unknown): void {
  process.stdout.write(`${writeJson(value)}\n`);
}

/** The journal adds the time itself, and reads a leading `<N>` as the priority. */
function isJournald(): boolean {
  if (!process.env.JOURNAL_STREAM) return false;
  const { dev, ino } = fstatSync(2);
  return process.env.JOURNAL_STREAM === `${dev}:${ino}`;
}
