import type { Command } from 'commander';
import type { LogFormat } from './output.ts';

export interface ShrinkOptions {
  out?: string;
  check?: string;
  reset?: string;
  checkTimeout?: string;
  importModule?: string[];
  allowCommands?: boolean;
  maxTrials: string;
  retries: string;
  repeat: string;
  for?: string;
  logFormat: LogFormat;
}

export function declareShrink(_program: Command): void {}
