export { command } from './command.ts';
export * from './cut-peers.ts';
export {
  dropPacketsToDaemons,
  dropPacketsToDaemons as drop_packets_to_daemons,
} from './drop-packets-to-daemons.ts';
export { failNetwork, failNetwork as fail_network } from './fail-network.ts';
export * from './grpc.ts';
export { killDaemons, killDaemons as kill_daemons } from './kill-daemons.ts';
export { pauseDaemons, pauseDaemons as pause_daemons } from './pause-daemons.ts';
export { restartDaemons } from './restart-daemons.ts';
