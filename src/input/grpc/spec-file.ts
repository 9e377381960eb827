import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { period } from '../../core/duration.ts';
import { InputError } from '../../core/errors.ts';
import { suggest } from '../../core/suggest.ts';
import { options, wholeNumber } from '../../core/validate.ts';
import { type TlsFiles, withWholePaths } from '../pem.ts';
import type { Source } from '../read.ts';
import { parameterShape } from './parameters.ts';
import type { Alteration, AlterationInput } from './spec.ts';

export interface SpecFile {
  host?: string;
  port?: number;
  duration?: number;
  /** Paths in the file count from its folder. These are whole. */
  proto?: string[];
  tls?: TlsFiles & { servername?: string };
  alterations: Alteration[];
  /** The same, as they were written. */
  endpoints: AlterationInput[];
  dryRun: boolean;
  /** What the user should know of keys that mean something only in Kubernetes. */
  warnings: string[];
}

const USED = ['grpc', 'duration', 'dryRun'];

/** Reads a `grpc:` file or a whole Kubernetes `Disruption`. `others` are top-level keys that somebody else reads. */
export function readSpecFile(source: Source, file: string, others: readonly string[] = []): SpecFile {
  const shape = parameterShape;
  const grpc = options({ ...shape, port: shape.port.optional(), duration: period.optional() });
  const isManifest = ['apiVersion', 'kind', 'spec'].some((key) => key in Object(source.data));
  const body = { grpc, duration: period.optional(), dryRun: z.boolean().optional() };
  const spec = isManifest
    ? source.parse(z.object({ kind: z.literal('Disruption').optional(), spec: z.object(body) })).spec
    : source.parse(
        options({
          ...Object.fromEntries(others.map((key) => [key, z.unknown().optional()])),
          version: wholeNumber('the version of this format', 1, 1).optional(),
          ...body,
        }),
      );
  const written = (isManifest ? Object(source.data).spec : source.data) as {
    grpc: Pick<SpecFile, 'endpoints'>;
  };
  const { host, port, duration, proto, tls, endpoints } = spec.grpc;
  if (duration !== undefined && spec.duration !== undefined)
    throw new InputError(
      `${source.placeOf(isManifest ? ['spec', 'duration'] : ['duration'])}: duration is given twice`,
    );

  return {
    host,
    port,
    duration: duration ?? spec.duration,
    proto: proto?.map((path) => resolve(dirname(file), path)),
    tls: tls && withWholePaths(tls, dirname(file)),
    alterations: endpoints,
    endpoints: written.grpc.endpoints,
    dryRun: spec.dryRun === true,
    warnings: isManifest ? unusedIn(source, Object.keys(written)) : [],
  };
}

/** A manifest may have any key, so a misspelling is known only by being near one that counts. */
function unusedIn(source: Source, keys: string[]): string[] {
  const unused = keys.filter((key) => !USED.includes(key));
  for (const key of unused) {
    const hint = suggest(key, USED);
    if (hint.startsWith('Did'))
      throw new InputError(`${source.placeOf(['spec', key])}: spec: unknown key '${key}'. ${hint}`);
  }
  return unused.map(
    (key) =>
      `${source.placeOf(['spec', key])}: spec.${key} is unused${key === 'selector' ? ': one server is disrupted, chosen by host and port' : ' outside Kubernetes'}`,
  );
}
