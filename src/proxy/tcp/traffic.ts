import { type Random, randomStream } from '../../core/random.ts';
import type { Direction } from '../protocols/translator.ts';
import type { Traffic } from '../proxy.ts';
import type { ActiveRule } from '../rules/active-rule.ts';
import { TcpConnection, type TcpSetting } from './faults.ts';
import { Shaper } from './shaper.ts';

interface Open {
  number: number;
  shapers: Map<Direction, Shaper>;
}

/** A proxy's connections, as streams of bytes. */
export function tcpTraffic(): Traffic<TcpConnection> {
  const rules = new Set<ActiveRule<TcpConnection>>();
  const connections = new Set<Open>();
  let opened = 0;

  const offer = (rule: ActiveRule<TcpConnection>, { number, shapers }: Open): void => {
    const { scope } = rule;
    const stream = (name: string): (() => Random) => {
      let random: Random | undefined;
      return () => (random ??= randomStream(scope.runtime.seed, `${scope.path}/connection#${number}${name}`));
    };
    let shapes = 0;
    const setting: TcpSetting = {
      scope,
      random: stream(''),
      onHost: rule.onHost,
      shape(shape) {
        if (!rules.has(rule)) return;
        if (shapes++ === 0) rule.hits++;
        for (const [direction, shaper] of shapers) shaper.add(shape, rule, stream(`/${shapes}/${direction}`));
      },
    };
    try {
      const result = new TcpConnection(setting, number).run(rule.fault);
      if (result instanceof Promise) result.catch(rule.failed);
    } catch (error) {
      rule.failed(error);
    }
  };

  return {
    unit: 'connections',
    open() {
      const connection: Open = { number: ++opened, shapers: new Map() };
      const { shapers } = connection;
      connections.add(connection);
      return (wire) => {
        const shaper = new Shaper(wire, () => {
          shapers.delete(wire.direction);
          if (shapers.size === 0) connections.delete(connection);
        });
        shapers.set(wire.direction, shaper);
        if (shapers.size === 2) for (const rule of rules) offer(rule, connection);
        return shaper;
      };
    },
    add(rule) {
      rules.add(rule);
      for (const connection of connections) offer(rule, connection);
    },
    remove(rule) {
      rules.delete(rule);
      for (const { shapers } of connections) for (const shaper of shapers.values()) shaper.remove(rule);
    },
  };
}
