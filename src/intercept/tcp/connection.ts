import { LightContext, type Setting } from '../light-context.ts';
import type { Direction } from '../translator.ts';

/** What a fault does to a stream of bytes. Times are in seconds. */
export interface Shape {
  /** Both, if not given. */
  direction?: Direction;
  latency?: number;
  jitter?: number;
  /** Bytes a second. */
  bandwidth?: number;
  stall?: number;
  reset?: number;
  slowClose?: number;
  slice?: number;
  gap?: number;
  limit?: number;
}

export interface TcpSetting extends Setting {
  shape(shape: Shape): void;
}

/** What a TCP fault is given: once for each connection, as it opens or as the fault comes into force. */
export class TcpConnection extends LightContext<TcpSetting> {
  /** Counts the proxy's connections from 1. */
  readonly number: number;

  constructor(setting: TcpSetting, number: number) {
    super(setting);
    this.number = number;
  }

  shape(shape: Shape): void {
    this.setting.shape(shape);
  }
}
