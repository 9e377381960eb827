export type { Message } from './message.ts';
export * as messages from './messages.ts';
export type { TcpConnection } from './tcp/connection.ts';
export * as tcp from './tcp/index.ts';
export type { Translator } from './translator.ts';
