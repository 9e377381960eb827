import type { Context, Runtime, Trigger } from '../../core/context.ts';
import { isAbort } from '../../core/errors.ts';
import { atEnd, makeTrigger } from '../../core/faults/trigger.ts';
import type { Scope } from '../../core/scope.ts';
import { Client } from './client.ts';
import { readFinally } from './final-reads.ts';
import { judgeHistory } from './judgement.ts';
import type { Model } from './model.ts';
import type { Member, Settings } from './options.ts';
import { Recorder } from './recorder.ts';

/** A trigger that calls the system as its clients do, and has the history checked when all has healed. */
export type Workload = Trigger;

/** Where a workload runs. A system test supplies it. */
export interface Setting {
  nodes: readonly Member[];
  history?: string;
  /** Whether a node is rightly down, and so is not waited for. */
  isExcused?(node: Member): boolean;
  /** Gives up the final reads. */
  signal?: AbortSignal;
}

/** What a workload keeps for the whole of a run. */
interface Recording {
  model: Model;
  recorder: Recorder;
  clients: number;
  clientOf(node: Member): Client;
}

/** The checker needs them all in memory. */
const MOST_ENTRIES = 4_000_000;
/** Seconds between two lines of progress. */
const PROGRESS = 5;
/** Seconds that a client rests after a failure, so that a node which is down does not fill the history. */
const BACK_OFF = 0.1;

const placed = new WeakMap<object, (setting: Setting) => Trigger>();

export function makeWorkload(name: string, settings: Settings, newModel: () => Model): Workload {
  const place = (setting: Setting): Trigger => {
    // A window starts it at each opening, while the system still has the values of the last.
    const recordings = new WeakMap<Runtime, Recording>();
    return makeTrigger({
      name,
      body({ scope }: Context) {
        const recording =
          recordings.get(scope.runtime) ?? beginRecording(scope, name, settings, newModel(), setting);
        recordings.set(scope.runtime, recording);
        return runClients(scope, settings, setting, recording);
      },
      plan: () => [`call ${setting.nodes.map((node) => node.name).join(', ')}, and check the history`],
    });
  };
  const nodes = (settings.nodes ?? ['127.0.0.1']).map((address, index) => ({
    name: address,
    index,
    address,
  }));
  const workload = place({ nodes, history: settings.history });
  placed.set(workload, place);
  return workload;
}

/** What makes the same workload on other nodes. Undefined for anything but a workload. */
export function placerOf(workload: unknown): ((setting: Setting) => Trigger) | undefined {
  return placed.get(workload as object);
}

/** Opens the history, and has it checked when the run ends. */
function beginRecording(
  scope: Scope,
  name: string,
  settings: Settings,
  model: Model,
  setting: Setting,
): Recording {
  const { runtime, clock, path } = scope;
  const { nodes } = setting;
  const { clients = Math.max(5, 2 * nodes.length), timeout } = settings;
  const recorder = new Recorder(clock, setting.history);
  const clientOf = (node: Member): Client => new Client(settings, node, nodes, recorder);
  scope.record({ type: 'workload', model: name, clients });

  atEnd(runtime, async (thorough) => {
    const readers = nodes.filter((node) => !setting.isExcused?.(node));
    const last = readers.map(clientOf);
    try {
      if (!thorough || runtime.failure || setting.signal?.aborted) return;
      const say = (level: 'info' | 'warn', message: string): void =>
        runtime.record(path, { type: 'log', level, message });
      say('info', 'all has healed; making the final reads');
      const recovery = { clock, timeout, seconds: settings.recovery, signal: setting.signal };
      const answered = await readFinally(model, last, recovery);
      const silent = readers.filter((_, index) => !answered[index]).map((node) => node.name);
      if (silent.length > 0) say('warn', `${silent.join(', ')} did not answer the final reads`);
      const result = model.check(recorder.history);
      runtime.record(path, { type: 'history', ...recorder.counts, summary: result.summary });
      judgeHistory(runtime, path, recorder.history, result);
    } catch (error) {
      if (!isAbort(error)) throw error;
    } finally {
      recorder.close();
      await Promise.all(last.map((client) => client.close()));
    }
  });
  return { model, recorder, clients, clientOf };
}

async function runClients(
  scope: Scope,
  { rate, timeout }: Settings,
  { nodes }: Setting,
  { model, recorder, clients, clientOf }: Recording,
): Promise<void> {
  const { clock } = scope;
  const work = async (inner: Scope, client: Client): Promise<void> => {
    inner.defer(() => client.close());
    for (let due = clock.now(); recorder.history.length < MOST_ENTRIES; ) {
      // At random, so that the clients do not fall into step. One that is late does not catch up.
      due = Math.max(due + (2 * inner.random.float() * clients) / rate, clock.now() + 1e-4);
      await clock.sleep(due - clock.now(), inner.signal);
      const { type, wasRejected } = await client.perform(model.next(inner.random), timeout);
      if (type !== 'ok' && !wasRejected) due = Math.max(due, clock.now() + BACK_OFF);
    }
  };
  scope.background(scope.enter('progress', (inner) => showProgress(inner, recorder)));
  await Promise.all(
    Array.from({ length: clients }, (_, index) =>
      scope.enter('client', (inner) => work(inner, clientOf(nodes[index % nodes.length] as Member))),
    ),
  );
  const reason = `the history is full at ${MOST_ENTRIES / 2} operations, so the clients stopped early. Lower the rate`;
  scope.record({ type: 'inconclusive', reason });
}

async function showProgress(scope: Scope, recorder: Recorder): Promise<never> {
  for (;;) {
    await scope.sleep(PROGRESS);
    recorder.flush();
    const { ok, fail, info } = recorder.counts;
    scope.log.info(`${ok} operations succeeded, ${fail} failed, ${info} in doubt`);
  }
}
