export { isControlCall } from '../../input/grpc/protocol.ts';
export { type DisruptionListener, type DisruptionListenerOptions, disruptionListener } from './listener.ts';
