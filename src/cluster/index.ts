export type { Partition } from './shapes.ts';
export * as partitions from './shapes.ts';
