export { atMost } from './cluster/at-most.ts';
export { during } from './core/during.ts';
export {
  all,
  maybeFault,
  maybeFault as maybe_fault,
  pickFault,
  pickFault as pick_fault,
  sequence,
  when,
} from './core/metafaults.ts';
export { whenHealthy } from './verdict/when-healthy.ts';
