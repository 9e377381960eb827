export * as accumulo from '../profiles/accumulo.ts';
export * as etcd from '../profiles/etcd.ts';
export * as 'flaky-node' from '../profiles/flaky-node.ts';
export * as hbase from '../profiles/hbase.ts';
export * as redis from '../profiles/redis.ts';
export * as zookeeper from '../profiles/zookeeper.ts';
