// How to signal a container so that its restart policy leaves it down. After SIGKILL both engines do so by themselves.

import { constants } from 'node:os';
import { poll } from '../../core/clock.ts';
import type { ContainerRef } from '../../core/node.ts';
import { signalName, signalSchema } from '../daemons/signals.ts';
import { type Inspection, isUp, order, type RestartPolicy, stateOf } from './container.ts';
import { podmanVersion } from './engine.ts';
import { unpause } from './pause.ts';

export interface HoldDown {
  /** Docker's has to be taken off meanwhile, as it applies after any signal but the container's stop signal. */
  policy?: RestartPolicy;
  /** Podman 4 forgets that it was told to kill the container, but not that it was told to stop it. */
  byStop?: boolean;
}

export function stopSignalOf({ Config }: Inspection): number {
  return signalSchema.safeParse(Config.StopSignal).data ?? constants.signals.SIGTERM;
}

/** Throws where the container could not be kept down. */
export function planHoldDown({ name, engine }: ContainerRef, found: Inspection, signal: number): HoldDown {
  const { RestartPolicy: policy } = found.HostConfig;
  if (signal === constants.signals.SIGKILL || !policy?.Name || policy.Name === 'no') return {};
  const [podman, stopSignal] = [podmanVersion(engine), stopSignalOf(found)];
  if (podman === undefined) return found.Config.StopSignal && signal !== stopSignal ? { policy } : {};
  if (podman >= 5) return {};
  if (signal === stopSignal) return { byStop: true };
  throw new Error(
    `Podman ${podman} would restart the container ${name} at once after ${signalName(signal)}. Use SIGKILL, or its stop signal, ${signalName(stopSignal)}`,
  );
}

/** `grace` is how long the caller waits before it sends SIGKILL itself. */
export async function signalContainer(
  container: ContainerRef,
  signal: number,
  { policy, byStop }: HoldDown = {},
  grace = 0,
): Promise<void> {
  if (policy) await setPolicy(container, { Name: 'no', MaximumRetryCount: 0 });
  if ((await stateOf(container)) === 'paused') await unpause(container);
  const isDown = (state: string): boolean => !isUp(state);
  if (!byStop) return order(container, `kill?signal=${signal}`, isDown);
  // The answer comes only after the exit.
  const stopped = order(container, `stop?t=${Math.ceil(grace) + 30}`, isDown);
  await Promise.race([stopped, poll(async () => isDown(await stateOf(container)), 30)]);
}

export async function releaseContainer(container: ContainerRef, { policy }: HoldDown): Promise<void> {
  if (policy) await setPolicy(container, policy);
}

function setPolicy(container: ContainerRef, RestartPolicy: RestartPolicy): Promise<void> {
  return order(container, 'update', (state) => state.startsWith('remov'), { RestartPolicy });
}
