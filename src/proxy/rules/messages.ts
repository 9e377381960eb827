export {
  corrupt,
  crash,
  delay,
  drop,
  duplicate,
  heal,
  increment,
  isolate,
  partition,
  pause,
  restart,
  set,
} from './behaviours.ts';
export { direction, field, from, nth, samePartition, step, to, type, up } from './preconditions.ts';
