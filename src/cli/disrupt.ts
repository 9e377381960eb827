import type { Command } from 'commander';

export function declareDisrupt(_program: Command): void {}
