import type { Command } from 'commander';

export function declareExplore(_program: Command): void {}
