import type { Command } from 'commander';

export function declareProxy(_program: Command): void {}
