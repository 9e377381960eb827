export { during } from './core/faults/during.ts';
export {
  all,
  maybeFault,
  maybeFault as maybe_fault,
  pickFault,
  pickFault as pick_fault,
  sequence,
  when,
} from './core/faults/metafaults.ts';
export { atMost } from './nodes/at-most/at-most.ts';
export { whenHealthy } from './run/health/when-healthy.ts';
