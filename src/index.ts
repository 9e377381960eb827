import { runBareFaultsWith } from './core/fault.ts';
import { runBare } from './run/bare.ts';

export * as faults from '../faults/index.ts';
export * from './cluster/index.ts';
export { and, not, or } from './core/conditions.ts';
export type { Condition, Context, Fault, Profile, Trigger } from './core/context.ts';
export type { Duration } from './core/duration.ts';
export * from './explore/index.ts';
export type { Target } from './host/target.ts';
export * from './intercept/index.ts';
export * as metafaults from './metafaults.ts';
export * as triggers from './triggers/index.ts';

runBareFaultsWith(runBare);
