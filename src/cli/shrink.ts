import type { Command } from 'commander';

export function declareShrink(_program: Command): void {}
