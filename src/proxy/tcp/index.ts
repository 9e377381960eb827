export { bandwidth, latency, limit, reset, slice, slowClose, stall } from './faults.ts';
