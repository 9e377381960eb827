import { formatDuration } from '../../core/duration.ts';
import type { Scope } from '../../core/scope.ts';
import type { Child } from '../../host/commands/child.ts';
import { readProcess } from '../../host/proc.ts';
import { LOOPBACK } from '../../input/addresses.ts';
import type { Launcher } from '../../nodes/local/launcher.ts';
import { awaitPort, claimPort } from '../../nodes/local/ports.ts';
import type { Network } from '../../proxy/messages/network.ts';
import { startCallRelay } from '../../proxy/transport/call-relay.ts';
import { type RelayOptions, startRelay } from '../../proxy/transport/relay.ts';
import { detailsOf, fill, type Values } from '../config/placeholders.ts';
import type { System } from '../config/schema.ts';

import type { Failure } from '../steps.ts';
import type { Queue } from './queue.ts';
import type { Quiescence } from './quiescence.ts';

export interface ClusterOptions {
  scope: Scope;
  system: System;
  launcher: Launcher;
  /** What `{dir}` stands for. */
  folder: string;
  network: Network;
  queue: Queue;
  quiescence: Quiescence;
  /** Is filled with each node's address, under `peers: shared`. */
  sharedPeers: string[];
  problem(what: string): void;
}

const untouched: RelayOptions['open'] = () => (wire) => ({
  data: (chunk) => wire.send(chunk),
  end: () => wire.end(),
  closed() {},
});

/** One iteration's processes, with their ports and the interceptors before those. */
export class Cluster {
  failure: Failure | undefined;
  readonly #options: ClusterOptions;
  readonly #children = new Set<Child>();
  readonly #nodes: Child[] = [];
  readonly #ready: Promise<boolean>[] = [];
  /** Each node's port, by the port's name. The main one has none. */
  readonly #ports = new Map<string | undefined, number[]>();
  /** For each node, how it reaches each node. */
  readonly #peers: string[][] = [];

  constructor(options: ClusterOptions) {
    this.#options = options;
  }

  readonly pids = (): number[] => [...this.#children].flatMap(({ pid }) => pid ?? []);

  /** Whether a child has ended, and the news of it is still on its way. */
  readonly isExiting = (): boolean => [...this.#children].some(({ pid }) => !pid || !readProcess(pid));

  async open(): Promise<void> {
    const { scope, system, network, sharedPeers } = this.#options;
    const ids = network.nodes as number[];
    for (const name of [undefined, ...detailsOf('port', [system.nodes.start])]) {
      const ports: number[] = [];
      for (const _ of ids) ports.push(await claimPort(scope));
      this.#ports.set(name, ports);
    }
    const isShared = (system.peers ?? system.nodes.peers) === 'shared';
    if (isShared) for (const to of ids) sharedPeers.push(await this.#intercept('unknown', to));
    for (const from of ids) {
      const peers = [...sharedPeers];
      if (!isShared) for (const to of ids) peers.push(await this.#intercept(from, to));
      this.#peers.push(peers);
    }
    scope.defer(() => Promise.all([...this.#children].map((child) => child.kill())));
    await Promise.all(ids.map((id) => this.start(id)));
  }

  async start(id: number): Promise<void> {
    const peers = this.#peers[id] as string[];
    const child = this.launch(`node-${id}`, this.#options.system.nodes.start, {
      id: () => id,
      port: (name) => this.#ports.get(name)?.[id],
      peers: () => peers.join(','),
      peer: (other) => peers[Number(other)],
      self: () => peers[id],
    });
    this.#nodes[id] = child;
    void child.exited.then((how = 'exited with status 0') => {
      if (!child.killed)
        this.failure ??= { kind: 'exit', reason: `node ${id} ${how} unasked`, log: `node-${id}` };
    });
    this.#ready[id] = this.#awaitPort(id, child);
    await this.#ready[id];
  }

  async crash(id: number): Promise<void> {
    this.#ready[id] = Promise.resolve(false);
    await this.#nodes[id]?.kill();
  }

  signal(id: number, name: NodeJS.Signals): void {
    this.#nodes[id]?.signal(name);
  }

  launch(name: string, command: string[], values: Values = {}): Child {
    const { launcher, folder, quiescence, scope } = this.#options;
    scope.signal.throwIfAborted();
    const common: Values = { dir: () => folder, ports: (port) => this.#ports.get(port)?.join(',') };
    const child = launcher(name, fill(command, { ...common, ...values }));
    this.#children.add(child);
    void child.exited.then(() => {
      this.#children.delete(child);
      quiescence.stirred();
    });
    return child;
  }

  async #intercept(from: number | 'unknown', to: number): Promise<string> {
    const { scope, system, queue, quiescence, problem } = this.#options;
    const hop = async (
      start: typeof startRelay,
      port: number,
      open: RelayOptions['open'],
    ): Promise<number> => {
      const relay = await start({
        listen: { host: LOOPBACK, port: 0 },
        upstream: { host: LOOPBACK, port },
        open,
        admit: async () => (await this.#ready[to]) === true,
        problem: (what) => this.#nodes[to]?.running && !scope.signal.aborted && problem(what),
        observer: quiescence,
      });
      scope.defer(() => relay.close());
      return relay.port;
    };
    const open = queue.opener(from, to);
    if (system.protocol !== 'grpc') return `${LOOPBACK}:${await hop(startRelay, this.#portOf(to), open)}`;
    // The gRPC proxy has handshakes of its own, which a plain relay on each side lets us see and wait for.
    const calls = await hop(startCallRelay, await hop(startRelay, this.#portOf(to), untouched), open);
    return `${LOOPBACK}:${await hop(startRelay, calls, untouched)}`;
  }

  #portOf(id: number): number {
    return this.#ports.get(undefined)?.[id] as number;
  }

  async #awaitPort(id: number, child: Child): Promise<boolean> {
    const { scope, system } = this.#options;
    const isWanted = (): boolean => child.running && !this.failure && !scope.signal.aborted;
    const listens = await awaitPort(this.#portOf(id), system.timeouts.start, isWanted);
    if (!listens && isWanted()) {
      const reason = `node ${id} did not listen on ${LOOPBACK} at {port} within ${formatDuration(system.timeouts.start)}`;
      this.failure = { kind: 'start', reason, log: `node-${id}` };
    }
    return listens;
  }
}
