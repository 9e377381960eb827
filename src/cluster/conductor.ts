import * as z from 'zod';
import type { Context, Fault } from '../core/context.ts';
import type { BuiltinFault } from '../core/define.ts';
import { type Duration, duration as durationSchema } from '../core/duration.ts';
import { InputError } from '../core/errors.ts';
import { blueprintOf, makeFault, nameOf } from '../core/fault.ts';
import { remember } from '../core/recall.ts';
import type { Scope } from '../core/scope.ts';
import { callUserCode } from '../core/user-code.ts';
import { options as optionsOf, refuseExtra, validate } from '../core/validate.ts';
import { checkChoice, choose, type NodeChoice } from './choice.ts';
import { type Access, accessShape, type NodeAddress, nodesSchema } from './nodes.ts';
import {
  checkDrops,
  dropsSchema,
  faultNameSchema,
  type PartitionRecord,
  type RunRecord,
  recordedFault,
} from './record.ts';
import * as shapes from './shapes.ts';
import { tokenFrom } from './token.ts';

export interface ClusterOptions {
  /** By default `GREMLINS_TOKEN`, or the one in the state folder. */
  token?: string;
  tokenFile?: string;
  /** The path of the certificate that signed the nodes' own. */
  ca?: string;
  /** How long a node keeps its part up without hearing from the conductor; 10 seconds by default. */
  lease?: Duration;
}

type Groups = readonly (readonly string[])[];
type Drawn = shapes.Partition | Groups;

/** Groups, a partition, or a function that makes either from the nodes in a random order. */
export type Shape = Drawn | ((nodes: string[]) => Drawn | Promise<Drawn>);

export interface Cluster {
  readonly nodes: readonly string[];
  /** Runs a fault that the nodes' own modules export. */
  on(choice: NodeChoice, fault: string): BuiltinFault;
  /** Cuts the chosen nodes off from the rest. */
  isolate(choice: NodeChoice, duration: Duration): BuiltinFault;
  partition(shape: Shape, duration: Duration): BuiltinFault;
}

/** Faults that act on other hosts, through their web triggers. */
export function cluster(
  nodes: Record<string, NodeAddress>,
  options: ClusterOptions = {},
  ...extra: never[]
): Cluster {
  refuseExtra('cluster', extra);
  const schema = optionsOf({ ...accessShape, token: z.unknown().optional() });
  const { token: given, ...rest } = validate('cluster', schema, options);
  if (given !== undefined && rest.tokenFile)
    throw new InputError('cluster: expected either token or tokenFile, not both');
  const token =
    given === undefined
      ? undefined
      : tokenFrom(typeof given === 'string' ? given : '', 'cluster: token').value;
  const access: Access = { nodes: validate('cluster', nodesSchema, nodes), ...rest };
  const names = Object.keys(access.nodes);

  return {
    nodes: Object.freeze([...names]),

    on(choice, fault, ...more: never[]) {
      refuseExtra('cluster.on', more);
      checkChoice('cluster.on', names, choice);
      validate('cluster.on', faultNameSchema, fault);
      const decide = async (scope: Scope): Promise<RunRecord> => {
        const on = await choose(scope, 'cluster.on', names, choice);
        return { ...access, on, fault, seed: scope.random.integer(0, 2 ** 32 - 1), asked: askedOf(choice) };
      };
      const what = `run ${fault} on the nodes that your function returns`;
      return conducted(fault.replaceAll('/', '_'), token, decide, { own: choice, what });
    },

    isolate(choice, duration, ...more: never[]) {
      const where = 'cluster.isolate';
      refuseExtra(where, more);
      checkChoice(where, names, choice);
      const seconds = validate(where, durationSchema, duration);
      if (choice === 'all' || Array.isArray(choice) || names.length < 2)
        toPartition(where, names, shapes.isolate(names, Array.isArray(choice) ? choice : names));
      const decide = async (scope: Scope): Promise<PartitionRecord> => {
        return {
          ...access,
          drops: await isolating(scope, names, choice),
          duration: seconds,
          asked: askedOf(choice),
        };
      };
      return conducted('isolate', token, decide, {
        own: choice,
        what: 'isolate the nodes that your function returns',
      });
    },

    partition(shape, duration, ...more: never[]) {
      const where = 'cluster.partition';
      refuseExtra(where, more);
      const seconds = validate(where, durationSchema, duration);
      const own = typeof shape === 'function' && !Object.values<unknown>(shapes).includes(shape) && shape;
      if (!own) toPartition(where, names, typeof shape === 'function' ? shape(names) : shape);
      const decide = async (scope: Scope): Promise<PartitionRecord> => {
        const order = scope.random.shuffle(names);
        const drops = await shaping(scope, names, shape, order);
        return { ...access, drops, duration: seconds, asked: own ? { order } : undefined };
      };
      return conducted('partition', token, decide, {
        own,
        what: 'partition the nodes as your function says',
      });
    },
  };
}

/** A cluster from a YAML or JSON file, the same that `--cluster` takes. */
export async function loadCluster(file: string): Promise<Cluster> {
  const { nodes, ...options } = (await import('./cluster-file.ts')).readClusterFile(file);
  return cluster(nodes, options);
}

/** For a replay: the record with what the function that chose its nodes says now. */
export async function askAgain(
  scope: Scope,
  record: RunRecord | PartitionRecord,
  own: NodeChoice & Shape,
): Promise<RunRecord | PartitionRecord> {
  const names = Object.keys(record.nodes);
  if ('on' in record) return { ...record, on: await choose(scope, 'cluster.on', names, own) };
  const order = record.asked?.order;
  return {
    ...record,
    drops: await (order ? shaping(scope, names, own, order) : isolating(scope, names, own)),
  };
}

function askedOf(choice: NodeChoice): object | undefined {
  return typeof choice === 'function' ? {} : undefined;
}

async function isolating(scope: Scope, names: string[], choice: NodeChoice): Promise<shapes.Partition> {
  const where = 'cluster.isolate';
  return toPartition(where, names, shapes.isolate(names, await choose(scope, where, names, choice)));
}

async function shaping(
  scope: Scope,
  names: string[],
  shape: Shape,
  order: string[],
): Promise<shapes.Partition> {
  const call = (inner: Scope): unknown =>
    typeof shape === 'function' ? callUserCode(inner, () => shape([...order])) : shape;
  return toPartition('cluster.partition', names, await scope.enter('shape', call));
}

/**
 * Makes its choices, and then runs the recorded form, which is what a replay starts from. Where deciding calls
 * the user's `own` function, a dry run says `what` it would do.
 */
function conducted(
  name: string,
  token: string | undefined,
  decide: (scope: Scope) => Promise<RunRecord | PartitionRecord>,
  { own, what }: { own: unknown; what: string },
): BuiltinFault {
  const recall = typeof own === 'function' ? remember(`choice ${own.name || 'function'}`, own) : undefined;
  const fault: Fault = makeFault({
    name,
    async body({ scope }: Context) {
      scope.runtime.admit();
      const record = await decide(scope);
      scope.record({
        type: 'decision',
        choice: 'on' in record ? record.on.join(', ') : inWords(record.drops),
      });
      await scope.run(recordedFault(nameOf(fault), record, token, recall));
    },
    async plan(scope) {
      if (typeof own === 'function') return [`${what} (not called)`];
      return (await blueprintOf(recordedFault(name, await decide(scope), token))?.plan?.(scope)) ?? [];
    },
  });
  return fault as BuiltinFault;
}

/** Checked, and with its nodes in the cluster's order. */
function toPartition(where: string, names: readonly string[], drawn: unknown): shapes.Partition {
  const drops = Array.isArray(drawn) ? shapes.groups(names, drawn) : validate(where, dropsSchema, drawn);
  checkDrops(where, names, drops);
  return Object.fromEntries(
    names.map((to) => [to, names.filter((from) => !shapes.delivers(drops, from, to))]),
  );
}

/** Such as `n1 from n2, n3; n2, n3 from n1`. */
function inWords(drops: shapes.Partition): string {
  const bySenders = new Map<string, string[]>();
  for (const [name, senders] of Object.entries(drops)) {
    const key = senders.join(', ');
    if (key) bySenders.set(key, [...(bySenders.get(key) ?? []), name]);
  }
  return [...bySenders].map(([senders, deaf]) => `${deaf.join(', ')} from ${senders}`).join('; ');
}
