import { setImmediate } from 'node:timers/promises';
import * as z from 'zod';
import type { Context, Fault, Trigger } from '../core/context.ts';
import { faultSchema } from '../core/faults/fault.ts';
import { makeTrigger } from '../core/faults/trigger.ts';
import { options, parsed, refuseExtra, SEVERAL_FAULTS, show, validate } from '../core/validate.ts';
import { fileSchema } from '../nodes/agents/access.ts';
import { checkLog, followFile } from './logs/follow-file.ts';
import { checkJournal, followJournal } from './logs/follow-journal.ts';
import { occasionsFor, STALE_AFTER } from './occasions.ts';

export interface LogContext extends Context {
  readonly line: string;
  /** As `pattern.exec(line)` gives it, with its groups. */
  readonly match: RegExpExecArray;
}

const WHERE = 'triggers.LogWatch';
/** Seconds after a stall in which lines count as having been written during it. */
const BACKLOG = 0.5;

/**
 * Ticks at each new line that holds the text or matches the RegExp, in a file or a systemd unit's journal.
 * @example triggers.LogWatch('/var/log/db.log', /compaction started/, kill)
 */
export function LogWatch(
  path: string | { unit: string },
  pattern: string | RegExp,
  fault: Fault<LogContext>,
  ...extra: never[]
): Trigger {
  refuseExtra('triggers.LogWatch', extra, SEVERAL_FAULTS);
  const unitSchema = z.string().regex(/^\w[\w:.@\\-]*$/, 'expected the name of a systemd unit');
  const schema = z.object({
    path: typeof path === 'object' ? options({ unit: unitSchema }) : fileSchema,
    pattern: parsed('some text or a RegExp', toRegExp),
    fault: faultSchema,
  });
  const { path: source, pattern: regExp } = validate(WHERE, schema, { path, pattern, fault });

  return makeTrigger({
    name: 'LogWatch',
    parts: [{ fault, note: `at each line with ${show(pattern)}` }],
    async plan() {
      if (typeof source === 'string') {
        const exists = checkLog(source);
        return [`watch ${source}${exists ? '' : ', which does not exist yet'}`];
      }
      checkJournal();
      return [`watch the journal of ${source.unit}`];
    },
    async body(ctx) {
      const occasions = occasionsFor(ctx, fault as Fault);
      const hasStalled = watchForStalls(ctx);
      const chunks = typeof source === 'string' ? followFile(ctx, source) : followJournal(ctx, source.unit);
      for await (const lines of chunks) {
        for (const line of lines) {
          const match = regExp.exec(line);
          if (!match || ctx.signal.aborted) continue;
          if (hasStalled()) occasions.skip('the line was written while gremlins was stalled');
          // A fault that takes no time has then ended, and so gets the next line of the same chunk too.
          else if (occasions.take({ line, match }, () => `matched ${show(match[0])}`)) await setImmediate();
        }
      }
    },
  });
}

function toRegExp(pattern: unknown): RegExp | undefined {
  // `g` and `y` would make each line's search start where the last one stopped.
  if (pattern instanceof RegExp) return new RegExp(pattern.source, pattern.flags.replace(/[gy]/g, ''));
  if (typeof pattern !== 'string' || !/^[^\n]+$/.test(pattern)) return undefined;
  return new RegExp(pattern.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
}

function watchForStalls({ clock, scope }: Context): () => boolean {
  let awakeAt = clock.now();
  let staleUntil = -Infinity;
  const look = (): boolean => {
    const now = clock.now();
    if (now - awakeAt > STALE_AFTER) staleUntil = now + BACKLOG;
    awakeAt = now;
    return now < staleUntil;
  };
  const timer = setInterval(look, 250);
  scope.defer(() => clearInterval(timer));
  return look;
}
