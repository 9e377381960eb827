import type { Listing } from '../core/effect.ts';
import type { Measures } from '../core/events.ts';
import type { Scope } from '../core/scope.ts';

/**
 * Shows a proxy's rule in the trace and in `status`, until `scope` is left. `end` then takes it out of force.
 * It lives and dies with this process, and so needs neither an undo in the journal nor a lease.
 */
export function stand(
  scope: Scope,
  { name, ...rule }: Omit<Listing, 'effect' | 'path'> & { name: string },
  end: () => Measures,
): void {
  const { id, summary, hits, duration = 0 } = rule;
  const effect = { effect: 'proxy-rule', id, summary };
  scope.record({ type: 'start', name });
  const unlist = scope.runtime.journal.list({ ...rule, ...effect, path: scope.path });
  scope.defer(() => {
    scope.record({ type: 'reverted', ...effect, measures: end() });
    scope.record({ type: 'end', name, outcome: 'ok' });
    unlist();
  });
  scope.record({ type: 'applied', ...effect, hits, duration });
}
