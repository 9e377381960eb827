import type { Fault } from '../../core/context.ts';
import { isAbort } from '../../core/errors.ts';
import { missedBy } from '../../core/faults/trigger.ts';
import { isTraced, type Scope } from '../../core/scope.ts';
import type { Child } from '../../host/commands/child.ts';
import type { Launcher } from '../../nodes/local/launcher.ts';
import { alter } from '../../proxy/messages/alter.ts';
import { Network } from '../../proxy/messages/network.ts';
import {
  type Action,
  actsOnMessage,
  type NodeAction,
  type NodeName,
  writeAction,
} from '../../proxy/rules/actions.ts';
import { counted, Message } from '../../proxy/rules/message.ts';
import { hostFault } from '../../proxy/rules/rules.ts';
import { seal } from '../../trace/seal.ts';
import type { Subject } from '../config/plan.ts';
import { type Content, fieldsForTrace } from '../steps.ts';
import { Cluster } from './cluster.ts';
import { type Pending, Queue } from './queue.ts';
import { Quiescence } from './quiescence.ts';

export interface WorldOptions {
  subject: Subject;
  launcher: Launcher;
  folder: string;
  /** One that `fails`, as a fault that throws does, keeps the search from passing. */
  problem(what: string, fails?: boolean): void;
}

/** One iteration's system, and the three things that a step can do to it. Each returns once all is quiet again. */
export class World {
  readonly scope: Scope;
  readonly network: Network;
  readonly queue: Queue;
  readonly cluster: Cluster;
  readonly options: WorldOptions;
  readonly clients = new Map<number, Child>();
  /** Whether the nodes have been seen to act by themselves. */
  timers = false;
  /** Whether the drain has had to give up single steps. */
  behind = false;
  /** Counts what may have set a timer going in a process: deliveries, starts and resumptions. */
  wakings = 0;
  /** Seconds that were let pass since the last step, which the next one records. */
  waited: number | undefined;
  /** When a node was last started again. */
  restartedAt = -Infinity;
  readonly #quiescence: Quiescence;
  /** When each pause that has a duration ends. */
  readonly #resumeAt = new Map<NodeName, number>();
  readonly #onHost = new Set<Promise<unknown>>();
  #endOnHost = new AbortController();
  #draining: true | undefined;

  constructor(scope: Scope, options: WorldOptions) {
    const { subject, launcher, folder, problem } = options;
    const { system, protocol } = subject;
    const sharedPeers: string[] = [];
    this.scope = scope;
    this.options = options;
    this.network = new Network(Array.from({ length: system.nodes.count }, (_, id) => id));
    this.queue = new Queue(this.network, { protocol, limit: system.maxMessage, peers: sharedPeers, problem });
    this.#quiescence = new Quiescence(scope, system.timeouts.step);
    const { network, queue } = this;
    this.cluster = new Cluster({
      scope,
      system,
      launcher,
      folder,
      network,
      queue,
      quiescence: this.#quiescence,
      sharedPeers,
      problem,
    });
  }

  get unstarted(): number[] {
    return [...this.options.subject.system.clients.keys()].filter((client) => !this.clients.has(client));
  }

  /** A delay in steps is left to the caller, who knows whether anything else can be done. */
  readonly isDeliverable = ({ envelope }: Pending): boolean =>
    this.queue.isOpen(envelope) && (this.#draining || envelope.fate.due <= this.scope.clock.now());

  async settle(): Promise<void> {
    const { scope, network, cluster } = this;
    for (const [node, time] of this.#resumeAt) if (time <= scope.clock.now()) this.#resume(node);
    if (!(await this.#quiescence.reached(cluster.pids, cluster.isExiting))) this.timers = true;
    const fresh = this.queue.admit();
    if (counted.size === 0) return;
    const setting = { scope, network, random: () => scope.random, perform() {}, onHost() {} };
    for (const envelope of fresh) new Message(setting, envelope).count();
  }

  /** Waits for an answer for that many seconds, and beyond them for the delays and pauses that have yet to end. */
  async until<Answer>(ask: () => Answer | undefined, seconds: number): Promise<Answer | undefined> {
    const { clock } = this.scope;
    const end = clock.now() + seconds;
    for (;;) {
      const now = clock.now();
      const answer = ask();
      if (answer || this.cluster.failure) return answer;
      const dues = this.queue.heads
        .map(({ envelope }) => envelope.fate.due)
        .filter((due) => due > now && !this.#draining);
      const next = Math.min(end > now ? end : Infinity, ...dues, ...this.#resumeAt.values());
      if (next === Infinity) return undefined;
      const { admitted } = this.queue;
      if (!this.queue.hasFresh) await this.#quiescence.nextStir(next - now);
      await this.settle();
      if (this.queue.admitted > admitted && !this.#draining) this.timers = true;
    }
  }

  /** Lets time pass, with every message held. */
  async wait(seconds: number): Promise<void> {
    await this.until(() => undefined, seconds);
    this.waited = seconds;
  }

  async deliver(pending: Pending): Promise<void> {
    this.#send(pending);
    await this.settle();
  }

  /** Delivers all that is waiting, oldest first and a step each, with one wait for quiet at the end. */
  async catchUp(): Promise<void> {
    for (;;) {
      const oldest = this.queue.heads.find(this.isDeliverable);
      if (!oldest) return this.settle();
      this.network.step++;
      this.#send(oldest);
    }
  }

  #send(pending: Pending): void {
    this.scope.record({
      type: 'deliver',
      ...this.#numbered(),
      message: pending.identity,
      ...contentOf(pending),
    });
    this.wakings++;
    pending.channel.deliver(pending.envelope);
  }

  async startClient(client: number): Promise<void> {
    const { scope, cluster, options } = this;
    scope.record({ type: 'client', ...this.#numbered(), client });
    const child = cluster.launch(`client-${client}`, options.subject.system.clients[client] as string[], {
      id: () => client,
    });
    this.clients.set(client, child);
    this.wakings++;
    void child.exited.then(
      (error) => scope.signal.aborted || scope.record({ type: 'client-exit', client, error }),
    );
    await this.settle();
  }

  /** `fault` stands in for a built-in that the action names, whose secret parameters the action lacks. */
  async strike(name: string, action: Action, pending?: Pending, fault?: Fault): Promise<void> {
    const { scope, network } = this;
    const content = pending && contentOf(pending);
    if (pending && actsOnMessage(action)) alter(pending.envelope, action, scope.clock.now(), network.step);
    const written = writeAction(action);
    scope.record({
      type: 'fault',
      ...this.#numbered(),
      name,
      when: pending?.identity ?? { step: network.step },
      do: written,
      ...content,
      seal: action.kind === 'fault' ? seal(scope.runtime.journal.folder, written) : undefined,
    });
    if (action.kind === 'fault') await this.runOnHost(fault ?? hostFault(action));
    else if (!actsOnMessage(action)) await this.#onNodes(action);
    else if (pending) this.queue.rearrange(pending);
    this.queue.flow();
    await this.settle();
  }

  /** Resolves once the fault has taken hold. It ends by itself, or with the next heal. */
  runOnHost(fault: Fault): Promise<unknown> {
    return new Promise((onHold) => {
      const running: Promise<void> = this.scope
        .run(fault, { onHold, signal: this.#endOnHost.signal })
        .catch((error: unknown) => isAbort(error) || isTraced(error) || this.scope.record(missedBy(error)))
        .then(() => onHold(this.#onHost.delete(running)));
      this.#onHost.add(running);
    });
  }

  async beginDrain(): Promise<void> {
    this.#draining = true;
    this.waited = undefined;
    this.scope.record({ type: 'drain', restarted: [...this.network.crashed].sort() });
    await this.#onNodes({ kind: 'heal' });
    this.queue.flow();
    await this.settle();
  }

  async #onNodes(action: Exclude<NodeAction, { kind: 'fault' }>): Promise<void> {
    const { network, cluster } = this;
    if (action.kind === 'partition') return network.cut(network.splitting(action.sides ?? []));
    if (action.kind === 'heal') {
      this.#endOnHost.abort();
      this.#endOnHost = new AbortController();
      await Promise.all(this.#onHost);
      network.cut(undefined);
      for (const node of network.paused) this.#resume(node);
      return this.#start([...network.crashed] as number[]);
    }
    const nodes = [...new Set(action.nodes)] as number[];
    if (action.kind === 'isolate') return network.cut(network.isolating(nodes));
    for (const node of nodes.filter((each) => !network.crashed.has(each))) {
      this.#resumeAt.delete(node);
      if (action.kind === 'pause') {
        network.paused.add(node);
        cluster.signal(node, 'SIGSTOP');
        if (action.seconds !== undefined) this.#resumeAt.set(node, this.scope.clock.now() + action.seconds);
        continue;
      }
      network.paused.delete(node);
      network.crashed.add(node);
      this.queue.loseFor(node);
      await cluster.crash(node);
    }
    if (action.kind !== 'restart') return;
    // The peers first see the old process go.
    await this.settle();
    await this.#start(nodes);
  }

  async #start(nodes: number[]): Promise<void> {
    if (nodes.length === 0) return;
    this.wakings += nodes.length;
    for (const node of nodes) this.network.crashed.delete(node);
    await Promise.all(nodes.map((node) => this.cluster.start(node)));
    this.restartedAt = this.scope.clock.now();
  }

  #resume(node: NodeName): void {
    this.#resumeAt.delete(node);
    this.wakings++;
    this.network.paused.delete(node);
    this.cluster.signal(node as number, 'SIGCONT');
    this.queue.flow();
  }

  #numbered(): { step: number; waited?: number; drain?: true } {
    const { waited } = this;
    this.waited = undefined;
    return { step: this.network.step, waited, drain: this.#draining };
  }
}

function contentOf({ envelope, digest, copy }: Pending): Content {
  return { fields: fieldsForTrace(envelope.fields), digest, copy };
}
