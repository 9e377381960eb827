export { Periodic } from './periodic.ts';
export * from './probe.ts';
export * from './proxy.ts';
export { WebServerTrigger } from './web-server.ts';
