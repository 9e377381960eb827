import { messageOf } from '../../core/errors.ts';
import { readClusterFile } from '../../nodes/agents/access.ts';
import { connect, type NodeClient } from '../../nodes/agents/client.ts';
import { ANSWERS } from '../../nodes/agents/protocol.ts';
import { describeMeasures } from '../../run/log.ts';
import { openLog, print, printJson } from '../output.ts';
import { describeEffects } from './status.ts';

// `status`, `heal`, `halt` and `resume` with `--cluster FILE`. Each asks every node at once.

/** Seconds that a node has to heal, which may mean starting a daemon again. */
const HEALING_TIME = 180;

export async function clusterStatus(file: string, json: boolean | undefined): Promise<void> {
  const effects: object[] = [];
  await onEveryNode(file, async (node) => {
    const status = await node.ask(ANSWERS.status, '/v1/status', { method: 'GET' });
    effects.push(...status.effects.map((effect) => ({ node: node.name, ...effect })));
    if (json) return [];
    return [...describeEffects(status.effects), ...(status.halted ? ['injection is halted'] : [])];
  });
  if (json) printJson(effects);
}

export function clusterHeal(file: string, action: 'heal' | 'halt'): Promise<void> {
  return onEveryNode(file, async (node, complain) => {
    // First with the usual patience, so that a node that hangs is not waited for as one that heals.
    await node.ask(ANSWERS.faults, '/v1/faults', { method: 'GET' });
    const call = { method: 'POST', timeout: HEALING_TIME } as const;
    const { healed, failed } = await node.ask(ANSWERS.healing, `/v1/${action}`, call);
    for (const { problem } of failed) complain(`${node.name}: not healed: ${problem}`);
    return [
      ...healed.map(({ summary, measures }) => `healed: ${summary}${describeMeasures(measures)}`),
      ...(healed.length + failed.length === 0 ? ['nothing to heal'] : []),
      ...(action === 'halt' ? ['injection is halted'] : []),
    ];
  });
}

export function clusterResume(file: string): Promise<void> {
  return onEveryNode(file, async (node) => {
    const { wasHalted } = await node.ask(ANSWERS.resumed, '/v1/resume', { method: 'POST' });
    return [wasHalted ? 'injection is allowed again' : 'injection was not halted'];
  });
}

/** Prints each node's lines in the file's order, and exits 3 unless every node did as it was asked. */
async function onEveryNode(
  file: string,
  ask: (node: NodeClient, complain: (problem: string) => void) => Promise<string[]>,
): Promise<void> {
  const problems: string[] = [];
  const complain = (problem: string): void => void problems.push(problem);
  const answers = [...connect(readClusterFile(file)).values()].map((node) =>
    ask(node, complain).then(
      (lines) => lines.map((line) => `${node.name}: ${line}`),
      (error: unknown) => complain(messageOf(error)),
    ),
  );
  for (const answer of answers) print(...((await answer) ?? []));
  const log = openLog({ timed: false });
  for (const problem of problems) log.error(problem);
  process.exitCode = problems.length > 0 ? 3 : 0;
}
