// Limits on a target's CPU time or disk traffic, in either version of cgroups.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../../core/errors.ts';
import type { EffectContext, Lapse, Plan, PrepareContext } from '../../core/faults/effect.ts';
import { giveBack, type Returned, type Setting, settingsToBorrow, turnOn } from '../kernel-settings.ts';
import { findTargets, hitOf, labelsOf } from '../processes/find.ts';
import type { Selector } from '../processes/target.ts';
import { lineageOf } from './cgroups.ts';
import {
  enter,
  leave,
  type Place,
  placeFor,
  requireInside,
  requireOccupied,
  unlessMissing,
} from './shared-cgroup.ts';

/** A line of a cgroup's file, and the line that takes it back. */
export interface Limit {
  file: string;
  line: string;
  undo: string;
}

export interface Order {
  targets: Selector[];
  duration: number;
  summary(labels: string): string;
  /** Its name in each version. */
  controller: Record<1 | 2, string>;
  /** `read` gives a file as it is now, or nothing in a cgroup that has yet to be made. */
  limits(version: 1 | 2, read: (file: string) => string): Limit[];
}

export interface State {
  places: (Place & { limits: Limit[] })[];
  settings: Setting[];
}

export interface Notes extends Returned {
  applied: boolean;
}

type Context = EffectContext<State, Notes>;

/** The steps of an effect that only sets limits. */
export const steps = { apply, verify, inspect, revert };

export async function prepare(order: Order, ctx: PrepareContext<State, Notes>): Promise<Plan<State>> {
  const { controller } = order;
  const matches = await findTargets(order.targets, ctx);
  const places = matches.map((match) => {
    const place = placeFor(match, controller[1]);
    const read = (file: string): string => (place.home ? '' : readFile(place, file));
    return { ...place, limits: order.limits(place.version, read) };
  });
  const wanted = new Map(
    places.flatMap((place) => delegations(place, controller[2])).map((each) => [each.file, each]),
  );
  return {
    state: { places, settings: settingsToBorrow([...wanted.values()], ctx) },
    summary: order.summary(labelsOf(matches)),
    hits: matches.map(hitOf),
    details: places.flatMap(({ label, home, folder, limits }) => [
      ...(home ? [`move ${label} to ${folder}`] : []),
      ...limits.map(({ file, line }) => `write ${line} to ${join(folder, file)}`),
    ]),
    duration: order.duration,
    exclusive: places.map(({ folder }) => `the ${controller[2]} limit of ${folder}`),
  };
}

export function apply(state: State, ctx: Context): void {
  ctx.note({ applied: true });
  for (const place of state.places) enter(place, ctx.id);
  impose(state);
}

export function verify({ places }: State): void {
  for (const place of places) {
    requireInside(place);
    const missing = place.limits.find((limit) => !isSet(place, limit));
    if (missing) throw new Error(`${join(place.folder, missing.file)} did not keep ${missing.line}`);
  }
}

/** systemd writes its own limits again whenever it reloads, and makes a unit's cgroup anew when that restarts. */
export async function inspect(state: State, ctx: Context): Promise<Lapse | undefined> {
  await requireOccupied(
    state.places,
    ctx,
    ({ home, folder }) =>
      `A process that takes its place is ${home ? 'not held' : `held only if it is in ${folder}`}`,
  );
  const lifted = state.places.filter(
    (place) => existsSync(place.folder) && !place.limits.every((limit) => isSet(place, limit)),
  );
  const mend = (): void => {
    // One by one, so that a cgroup that has gone does not keep the others from their limits.
    for (const place of lifted) unlessMissing(() => impose({ ...state, places: [place] }));
  };
  return lifted[0] && { reason: `another program lifted the limit on ${lifted[0].label}`, mend };
}

export async function revert({ places, settings }: State, ctx: Context): Promise<undefined> {
  for (const place of ctx.notes.applied ? places : []) {
    for (const limit of place.limits.toReversed())
      if (isSet(place, limit))
        unlessMissing(() => writeFileSync(join(place.folder, limit.file), limit.undo, { flag: 'r+' }));
    await leave(place, ctx.id);
  }
  giveBack(settings, ctx);
}

function impose({ places, settings }: State): void {
  const missing = places.flatMap((place) =>
    place.limits.filter((limit) => !isSet(place, limit)).map((limit) => ({ ...limit, ...place })),
  );
  if (missing.length > 0) turnOn(settings);
  for (const { label, folder, file, line } of missing) {
    try {
      writeFileSync(join(folder, file), line, { flag: 'r+' });
    } catch (error) {
      if (codeOf(error) !== 'EINVAL') throw error;
      throw new Error(`the kernel refused ${line} in ${file}. Is ${label} under a lower limit already?`);
    }
  }
}

/** In version 2 a cgroup has a controller only if every cgroup above it hands that down. */
function delegations({ version, mount, folder }: Place, controller: string): Setting[] {
  if (version === 1) return [];
  requireController(mount, controller);
  return lineageOf({ mount, folder })
    .slice(0, -1)
    .map((path) => ({
      file: join(path, 'cgroup.subtree_control'),
      on: `+${controller}`,
      off: `-${controller}`,
    }));
}

export function requireController(mount: string, controller: string): string {
  if (readFileSync(join(mount, 'cgroup.controllers'), 'utf8').split(/\s/).includes(controller))
    return `cgroup v2, in ${mount}`;
  throw new Error(`this kernel offers no ${controller} controller in ${mount}`);
}

function isSet(place: Place, { file, line }: Limit): boolean {
  return readFile(place, file)
    .split('\n')
    .some((found) => `${found} `.startsWith(`${line} `));
}

function readFile({ folder }: Place, file: string): string {
  return unlessMissing(() => readFileSync(join(folder, file), 'utf8')) ?? '';
}
