import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Profile } from '../core/context.ts';
import { readValues, startNodes, stopNodes } from './cluster.ts';
import { demoProfile, type Writes } from './profile.ts';

export interface DemoResult {
  status: number;
  acknowledged: number;
  lost: number;
}

/** Runs the store under `inject`, which is given the profile, a place for the trace and the check. Only the trace stays. */
export async function runDemo(
  { buggy, cuts }: { buggy: boolean; cuts: boolean },
  inject: (profile: Profile, trace: string, verify: () => Promise<void>) => Promise<number>,
): Promise<DemoResult> {
  const folder = mkdtempSync(join(tmpdir(), 'gremlins-demo-'));
  // A journal of its own: the demo neither heals nor is halted with the host's real faults.
  process.env.GREMLINS_STATE_DIR = join(folder, 'state');
  try {
    const nodes = await startNodes(folder, buggy);
    const writes: Writes = { acknowledged: [], failed: 0 };
    const counts = { acknowledged: 0, lost: 0 };
    const status = await inject(demoProfile(nodes, folder, cuts, writes), `${folder}.jsonl`, async () => {
      const acknowledged = [...writes.acknowledged];
      const kept = await readValues(nodes);
      counts.acknowledged = acknowledged.length;
      counts.lost = acknowledged.filter((value) => !kept.has(value)).length;
      if (counts.lost > 0) throw new Error(`${counts.lost} acknowledged writes were lost`);
    });
    return { status, ...counts };
  } finally {
    stopNodes(folder);
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
