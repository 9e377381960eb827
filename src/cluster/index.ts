export type { NodeChoice } from './choice.ts';
export { type Cluster, type ClusterOptions, cluster, loadCluster } from './conductor.ts';
export type { Partition } from './shapes.ts';
export * as partitions from './shapes.ts';
