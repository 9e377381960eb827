import { grpc } from '../../faults/grpc.ts';
import { readSource } from '../config/read.ts';
import type { Context, Fault } from '../core/context.ts';
import { period } from '../core/duration.ts';
import { InputError, isAbort } from '../core/errors.ts';
import type { Scope } from '../core/scope.ts';
import { survey } from '../core/survey.ts';
import { validate } from '../core/validate.ts';
import { fitAll, NO_CATALOG } from '../grpc/catalog.ts';
import { labelsOf } from '../grpc/hits.ts';
import { parameterShape } from '../grpc/parameters.ts';
import { protoCatalog } from '../grpc/protos.ts';
import type { Alteration } from '../grpc/spec.ts';
import { readSpecFile } from '../grpc/spec-file.ts';
import type { DisruptOptions } from './disrupt.ts';
import { dryRun } from './dry-run.ts';
import { foreground } from './foreground.ts';
import { type LogFormat, openLog, print, table } from './output.ts';
import { runSession } from './session.ts';

/** The longest duration that a fault takes. */
const UNTIL_STOPPED = 365 * 86_400;

/** Runs `gremlins disrupt`, and returns its exit status. */
export async function disrupt(file: string, options: DisruptOptions, trailing?: string[]): Promise<number> {
  const source = readSource(file);
  const spec = readSpecFile(source, file);
  const shape = parameterShape();
  const host = validate('--host', shape.host, options.host) ?? spec.host;
  const port = validate('--port', shape.port.optional(), options.port) ?? spec.port;
  if (port === undefined)
    throw new InputError(
      `${source.placeOf(['grpc'])}: grpc.port: expected the server's port, here or as --port`,
    );
  const duration = validate('--for', period.optional(), options.for) ?? spec.duration;
  const proto = options.proto ?? spec.proto;
  const alterations = fitAll(spec.alterations, proto ? protoCatalog(proto) : NO_CATALOG);
  const command = trailing && foreground(trailing);
  // Loading it later would hold up the lease's first renewal on a busy machine.
  if (command) await import('execa');
  const { endpoints, tls } = spec;
  const fault = grpc({ host, port, endpoints, proto, tls, duration: duration ?? UNTIL_STOPPED });

  for (const warning of spec.warnings) openLog({ format: options.logFormat, timed: false }).warn(warning);
  if (options.dryRun || spec.dryRun) return dryRun(options, async (root) => [await survey(root, fault)]);
  return runSession({ ...options, trailing, daemon: !command && duration === undefined }, (root) => {
    printHits(root, alterations, options.logFormat);
    return command ? holdAround(root, fault, command) : root.run(fault);
  });
}

/** Starts the command once the fault has taken hold, and ends the fault with it. */
async function holdAround(
  root: Scope,
  fault: Fault,
  command: (ctx: Context) => Promise<void>,
): Promise<void> {
  const commandEnded = new AbortController();
  const end = (): void => commandEnded.abort();
  let running: Promise<void> | undefined;
  const onHold = (): void => {
    running ??= root.enter('command', command);
    running.then(end, end);
  };
  try {
    await root.run(fault, { signal: commandEnded.signal, onHold });
    if (!commandEnded.signal.aborted)
      root.record({ type: 'inconclusive', reason: 'the disruption ran out before the command had finished' });
  } catch (error) {
    if (!commandEnded.signal.aborted || !isAbort(error)) throw error;
  }
  await running;
}

/** Prints a table when the disruption ends, or the effect with that `id`. The JSON summary has the same figures. */
export function printHits(
  root: Scope,
  alterations: readonly Alteration[],
  format: LogFormat,
  id?: string,
): void {
  root.runtime.subscribe((event) => {
    if (format === 'json' || event.type !== 'reverted' || !event.measures) return;
    if (id ? event.id !== id : event.effect !== 'grpc') return;
    const rows = labelsOf(alterations).map((label, index) => [
      String(event.measures?.[label] ?? 0),
      `${alterations[index]?.queryPercent}%`,
      label,
    ]);
    print(...table([['hits', 'share', 'alteration'], ...rows]));
  });
}
