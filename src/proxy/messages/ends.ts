import * as faults from '../../../faults/index.ts';
import type { Fault } from '../../core/context.ts';
import { FOR_EVER } from '../../core/duration.ts';
import { InputError } from '../../core/errors.ts';
import { type Address, isLoopback, showAddress } from '../../input/addresses.ts';
import type { NodeAction } from '../rules/actions.ts';
import type { ActiveRule } from '../rules/active-rule.ts';
import type { Message } from '../rules/message.ts';
import { hostFault } from '../rules/rules.ts';
import type { Network } from './network.ts';

type Owner = ActiveRule<Message>;

/** Node behaviours in a proxy. Its nodes are its two ends, and it can signal only an upstream on this host. */
export class Ends {
  readonly #network: Network;
  readonly #upstream: Address;
  #cutBy: Owner | undefined;
  #signalling: AbortController | undefined;

  constructor(network: Network, upstream: Address) {
    this.#network = network;
    this.#upstream = upstream;
  }

  perform(action: NodeAction, rule: Owner, onHold: () => void): unknown {
    const network = this.#network;
    switch (action.kind) {
      case 'fault':
        return rule.onHost(hostFault(action), { onHold });
      case 'heal':
        if (network.paused.size > 0) this.#signalling?.abort();
        return network.cut(undefined);
      case 'isolate':
      case 'partition':
        this.#cutBy = rule;
        return network.cut(
          action.kind === 'partition'
            ? network.splitting(action.sides ?? [])
            : network.isolating(action.nodes ?? []),
        );
      default:
        return this.#signal(action, rule, onHold);
    }
  }

  /** A cut ends with the rule that made it. */
  release(rule: Owner): void {
    if (this.#cutBy === rule) this.#network.cut(undefined);
  }

  #signal(action: Extract<NodeAction, { nodes?: unknown }>, rule: Owner, onHold: () => void): unknown {
    const { kind, nodes = [], seconds = FOR_EVER } = action;
    const { host, port } = this.#upstream;
    if (nodes.includes('client') || !isLoopback(host)) {
      const other = nodes.includes('client') ? 'the client' : showAddress(this.#upstream);
      throw new InputError(`a proxy can ${kind} only an upstream on loopback, and not ${other}`);
    }
    if (this.#signalling) return undefined;
    const target = [{ port }];
    let fault: Fault = faults.restartDaemons(target);
    if (kind === 'pause') fault = faults.pauseDaemons(target, seconds);
    if (kind === 'crash') fault = faults.killDaemons(target, 'SIGKILL');
    const down = kind === 'pause' ? this.#network.paused : this.#network.crashed;
    this.#signalling = new AbortController();
    const held = (): void => {
      down.add('upstream');
      onHold();
    };
    return rule.scope.run(fault, { signal: this.#signalling.signal, onHold: held }).finally(() => {
      this.#signalling = undefined;
      if (kind !== 'crash') down.delete('upstream');
    });
  }
}
