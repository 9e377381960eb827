export { type DisruptionListener, type DisruptionListenerOptions, disruptionListener } from './listener.ts';
export { isControlCall } from './protocol.ts';
