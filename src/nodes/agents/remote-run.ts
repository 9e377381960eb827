import { randomUUID } from 'node:crypto';
import { codeOf, messageOf, SkipError } from '../../core/errors.ts';
import type { RunEvent } from '../../core/events.ts';
import type { Scope } from '../../core/scope.ts';
import { UnreachableError } from '../http.ts';
import type { NodeClient } from './client.ts';
import { ANSWERS, ApiError, type RunView } from './protocol.ts';

/** Seconds between tries at a node that has stopped answering. */
const RETRY = 0.2;
/** A kept connection that the other side has closed meanwhile fails in these ways. */
const STALE = ['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET'];

/**
 * Runs one node's part, and returns when the node has undone it. Reading the run renews its lease, so that
 * the node ends the fault by itself when this process dies, hangs or is cut off.
 */
export async function runOnNode(
  scope: Scope,
  node: NodeClient,
  request: { lease: number },
  onEvent: (event: RunEvent) => void,
): Promise<void> {
  let run = await start(node, request);
  for (;;) {
    for (const event of run.events) {
      if (event.type === 'held') scope.tookHold(event.lasting);
      else onEvent(event);
      if (event.type !== 'undo-failed') continue;
      // Thrown from an undo, it stops injection and sets the exit status as a local one does.
      scope.defer(() => Promise.reject(new Error(`${node.name}: ${event.error}`)));
    }
    if (run.state !== 'starting' && run.state !== 'holding') break;
    // A node takes a hang-up for this process's death, so a try that timed out stays open while the next is made.
    const hangUp = new AbortController();
    run = await follow(scope, node, run, request.lease, hangUp.signal).finally(() => hangUp.abort());
  }
  if (run.state === 'ok') return;
  if (run.state === 'skipped') throw new SkipError(`${node.name}: ${run.error}`);
  if (run.state === 'failed') throw new Error(`${node.name}: ${run.error}`);
  scope.signal.throwIfAborted();
  throw new Error(`${node.name} ended its part early: ${run.error}`);
}

/** Takes no signal: a start that was abandoned halfway could not be cancelled. */
async function start(node: NodeClient, body: object): Promise<RunView> {
  const headers = { 'idempotency-key': randomUUID() };
  const ask = (): Promise<RunView> => node.ask(ANSWERS.run, '/v1/runs', { method: 'POST', headers, body });
  try {
    return await ask().catch((error) => (STALE.includes(`${codeOf(error)}`) ? ask() : Promise.reject(error)));
  } catch (error) {
    throw error instanceof ApiError && error.statusCode === 409 ? new SkipError(error.message) : error;
  }
}

/** Waits for the run's next news or, once the scope has aborted, asks for its end. */
async function follow(
  scope: Scope,
  node: NodeClient,
  { id, next }: RunView,
  lease: number,
  hangUp: AbortSignal,
): Promise<RunView> {
  const { clock, signal } = scope;
  const path = `/v1/runs/${encodeURIComponent(id)}?after=${next}&wait=${lease / 4}`;
  const lapse = clock.now() + lease;
  for (;;) {
    // Two tries fit in one lease, so that one lost connection does not end the fault.
    const timeout = lease / 2;
    try {
      const call = signal.aborted ? ({ method: 'DELETE' } as const) : ({ method: 'GET', signal } as const);
      return await node.ask(ANSWERS.run, path, { ...call, timeout, hangUp });
    } catch (error) {
      if (signal.aborted && error === signal.reason) continue;
      if (!(error instanceof UnreachableError)) throw error;
      if (error.code === 'ECONNREFUSED')
        throw new Error(`gremlins stopped on ${node.name} during the fault, which its watchdog ends`);
      if (clock.now() >= lapse)
        throw new Error(`${messageOf(error)}. It ends its part by itself, as the lease of ${lease}s lapses`);
      await clock.sleep(RETRY);
    }
  }
}
