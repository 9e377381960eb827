export { Cron } from './cron.ts';
export { LogWatch } from './log-watch.ts';
export { Periodic } from './periodic.ts';
export { Poisson } from './poisson.ts';
export { Probe } from './probe.ts';
export { Proxy } from './proxy.ts';
export { Threshold } from './threshold.ts';
export { WebServerTrigger } from './web-server.ts';
