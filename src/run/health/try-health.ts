import { once } from 'node:events';
import { get as getPlain } from 'node:http';
import { get as getSecure } from 'node:https';
import { connect } from 'node:net';
import { formatDuration } from '../../core/duration.ts';
import { codeOf, messageOf } from '../../core/errors.ts';
import { callUserCode } from '../../core/faults/user-code.ts';
import { redact } from '../../core/redact.ts';
import type { Scope } from '../../core/scope.ts';
import { show } from '../../core/validate.ts';
import { Child } from '../../host/commands/child.ts';
import { quoteCommand } from '../../host/commands/launch.ts';
import { HELPER } from '../../host/commands/tools.ts';
import type { Health } from './health.ts';

const LONGEST_ERROR = 200;

/** Names what a check needs, which loads it, so that loading does not count as its first latency. */
export function warmUp({ kind }: Health): unknown {
  return kind === 'command' ? Child : kind === 'http' && [getPlain, getSecure];
}

/** Tries a check once and traces the result. Resolves to what is wrong, or to undefined for health. */
export async function tryHealth(
  scope: Scope,
  health: Health,
  name: string,
  timeout: number,
): Promise<string | undefined> {
  const { clock } = scope;
  const began = clock.now();
  const over = new AbortController();
  const error = await Promise.race([
    scope
      .enter('check', (inner) => ask(inner, health), { signal: over.signal })
      .then(
        () => undefined,
        (failure: unknown) => (messageOf(failure) || codeOf(failure) || 'failed').slice(0, LONGEST_ERROR),
      ),
    clock.sleep(timeout, over.signal).then(() => `no answer in ${formatDuration(timeout)}`),
    new Promise<never>((_resolve, reject) => {
      scope.signal.addEventListener('abort', () => reject(scope.signal.reason), { signal: over.signal });
    }),
  ]).finally(() => over.abort());
  scope.signal.throwIfAborted();
  const latency = Math.round((clock.now() - began) * 1e5) / 1e5;
  scope.record({ type: 'probe', probe: name, ok: error === undefined, latency, error });
  return error;
}

/** Throws unless healthy. Leaving the scope closes what it opened. */
async function ask(scope: Scope, health: Health): Promise<void> {
  const { signal } = scope;
  switch (health.kind) {
    case 'function': {
      const answer = await callUserCode(scope, health.code);
      if (!answer && answer !== undefined) throw new Error(`it returned ${show(answer)}`);
      return;
    }
    case 'command': {
      let errors = '';
      signal.throwIfAborted();
      const failure = await new Child(health.command, {
        // As a helper it matches no target, though its arguments often name one.
        env: { ...process.env, [HELPER]: 'probe' },
        output: (text) => {
          errors = (errors + text).slice(-LONGEST_ERROR / 2);
        },
      }).wait(signal);
      if (failure)
        throw new Error(
          `it ${failure}${errors.trim() && `: ${redact(errors.trim(), quoteCommand(health.command))}`}`,
        );
      return;
    }
    case 'http': {
      // A new connection each time, as a new client would make.
      const request = (health.url.protocol === 'https:' ? getSecure : getPlain)(health.url, {
        agent: false,
        signal,
      });
      const [{ statusCode }] = await once(
        request.on('error', () => {}),
        'response',
      );
      if (statusCode >= 400) throw new Error(`HTTP status ${statusCode}`);
      return;
    }
    case 'tcp':
      await once(
        connect({ host: health.host, port: health.port, signal }).on('error', () => {}),
        'connect',
      );
  }
}
