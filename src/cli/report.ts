import type { Command } from 'commander';

export function declareReport(_program: Command): void {}
