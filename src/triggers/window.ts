import * as z from 'zod';
import type { Profile, Trigger } from '../core/context.ts';
import { blueprintOf } from '../core/faults/fault.ts';
import { isTrigger, makeTrigger, runTriggers } from '../core/faults/trigger.ts';
import type { Scope } from '../core/scope.ts';
import { oneOrMore, options as optionsOf, parsed, refuseExtra, validate } from '../core/validate.ts';
import { offsetsIn, toTimeOfDay, zoneNamed, zoneSchema } from '../input/times.ts';

export interface WindowOptions {
  /** An IANA name; by default the host's zone. */
  timezone?: string;
  /** Those on which it opens, such as `['sat', 'sun']` or `'mon-fri'`; by default all. */
  days?: string | readonly string[];
}

const WHERE = 'triggers.Window';
const DAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const DAY = 86_400;

const spanSchema = parsed<string, [number, number]>(
  "two different times of day, such as '22:00-06:00'",
  (value) => {
    const [opens, closes, more] = `${value}`.split('-').map(toTimeOfDay);
    return opens === undefined || closes === undefined || more !== undefined || opens === closes
      ? undefined
      : [opens, closes];
  },
);

const daysSchema = parsed<string | readonly string[], number[]>(
  "days of the week, such as ['sat', 'sun'] or 'mon-fri'",
  (value) => {
    const numberOf = (name: string): number =>
      DAYS.findIndex((day) => name.trim().length > 2 && day.startsWith(name.trim()));
    const ranges = [value]
      .flat()
      .join()
      .toLowerCase()
      .split(',')
      .map((item) => item.split('-').map(numberOf));
    if (ranges.some((ends) => ends.length > 2 || ends.includes(-1))) return undefined;
    return ranges.flatMap(([from = 0, to = from]) =>
      Array.from({ length: ((to - from + 7) % 7) + 1 }, (_, day) => (from + day) % 7),
    );
  },
);

/**
 * Runs the triggers while the zone's clock shows a time in the window. When it closes, their faults are healed.
 * @example triggers.Window('22:00-06:00', [triggers.Periodic('5m', kill)], { days: 'mon-fri' })
 */
export function Window(
  span: string,
  profile: Profile | Trigger,
  options: WindowOptions = {},
  ...extra: never[]
): Trigger {
  refuseExtra(WHERE, extra);
  const trigger = z.custom<Trigger>(
    (value) => typeof value === 'function' && (isTrigger(value) || !blueprintOf(value as Trigger)),
    'expected a trigger, such as triggers.Periodic(60, fault)',
  );
  const schema = z.object({
    span: spanSchema,
    profile: oneOrMore(trigger, 'trigger'),
    options: optionsOf({ timezone: zoneSchema.optional(), days: daysSchema.optional() }),
  });
  const given = validate(WHERE, schema, { span, profile, options });
  const { timezone = zoneNamed(undefined) ?? 'UTC', days } = given.options;
  const [opens, closes] = given.span;
  const offsetAt = offsetsIn(timezone);
  const isOpen = (): boolean => {
    // On a clock that starts its days as the window opens, the part after midnight belongs to the day before.
    const wall = (Date.now() + offsetAt(Date.now())) / 1000 - opens;
    const length = closes > opens ? closes - opens : closes - opens + DAY;
    return wall % DAY < length && (days?.includes(new Date(wall * 1000).getUTCDay()) ?? true);
  };
  // The wall clock may be set while the timers' clock runs on, so it is read at each whole second.
  const until = async ({ clock, signal }: Scope, wanted: boolean): Promise<void> => {
    while (isOpen() !== wanted) await clock.sleep(1 - (Date.now() % 1000) / 1000, signal);
  };

  return makeTrigger({
    name: 'Window',
    parts: given.profile.map((fault) => ({ fault })),
    plan: () => [`open ${span}, ${timezone}, and ${isOpen() ? 'open' : 'closed'} now`],
    async body({ scope }) {
      for (;;) {
        await until(scope, true);
        scope.log.info(`the window ${span} is open`);
        // Leaving this scope ends the triggers, and undoes their faults.
        await scope.enter('open', (open) => {
          const closing = until(open, false);
          return Promise.race([closing, runTriggers(open, given.profile).then(() => closing)]);
        });
        scope.log.info(`the window ${span} has closed`);
      }
    },
  });
}
