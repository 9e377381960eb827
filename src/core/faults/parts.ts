// One call of a built-in may act in several places, as on three containers. Each place gets an effect of its own.

import { aborted } from '../clock.ts';
import { type Node, onNode } from '../node.ts';
import type { Scope } from '../scope.ts';
import { type Effect, inject, type Plan, prepare } from './effect.ts';
import { onEach, sharedController } from './metafaults.ts';

export interface Part {
  effect: Effect<unknown>;
  parameters: unknown;
  /** By default, the scope's. */
  node?: Node;
  /** Takes the place of the usual one, for a node that may restart. */
  inject?: typeof inject;
}

/** How a built-in reaches containers. */
export interface ContainerSupport {
  /** The effect that it has on a whole container, where that is not its usual one. */
  whole?: Effect;
  /** Changes nothing. Undefined if no container is involved. */
  split(scope: Scope, effect: Effect<unknown>, parameters: unknown): Promise<Part[]> | undefined;
}

/** For a dry run. */
export function planParts(scope: Scope, parts: Part[]): Promise<Plan<unknown>[]> {
  return Promise.all(
    parts.map(async ({ effect, parameters, node = scope.node }) =>
      onNode(node, () => prepare(scope, effect, parameters, scope.runtime.journal.newId())),
    ),
  );
}

/** None is applied until all are prepared. If one fails, the others are ended. */
export function injectParts(scope: Scope, parts: Part[]): Promise<void> {
  const prepared = sharedController();
  const unprepared = new Set(parts);
  return onEach(scope, parts, (part, options) => {
    const ready = async (signal: AbortSignal): Promise<void> => {
      if (unprepared.delete(part) && unprepared.size === 0) prepared.abort();
      await Promise.race([aborted(prepared.signal), aborted(signal)]);
    };
    return scope.enter(
      'part',
      (inner) =>
        onNode(inner.node, () => (part.inject ?? inject)(inner, part.effect, part.parameters, ready)),
      { path: scope.path, node: part.node, ...options },
    );
  });
}
