// The entry of the one bundle that the command, the library and the profiles share.
export { main } from './cli/main.ts';
export * as library from './index.ts';
export { labCommand } from './nodes/local/lab.ts';
export * as profiles from './profiles.ts';
