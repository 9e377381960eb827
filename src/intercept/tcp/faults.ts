import type * as z from 'zod';
import { byteSize, choice, delay, seconds } from '../../config/values.ts';
import type { Fault } from '../../core/context.ts';
import type { Duration } from '../../core/duration.ts';
import { InputError } from '../../core/errors.ts';
import { makeFault } from '../../core/fault.ts';
import { exactly, options, validate } from '../../core/validate.ts';
import type { Direction } from '../translator.ts';
import { type Shape, TcpConnection } from './connection.ts';

type TcpFault = Fault<TcpConnection>;
type Size = number | string;
interface Options {
  direction?: Direction;
}

/** The longest duration that there is. */
export const FOR_EVER = 365 * 86_400;

/** The schema of each fault, by its key in a file. */
export function shapeForms(): Record<string, z.ZodType<Shape>> {
  const direction = choice(['upstream', 'downstream']).optional();
  const someBytes = byteSize.refine((bytes) => bytes > 0, 'expected at least 1 byte');
  return {
    latency: options({ latency: delay, jitter: delay.optional(), direction }),
    bandwidth: options({ bandwidth: someBytes, direction }),
    stall: options({ stall: seconds, direction }),
    reset: options({ reset: seconds, direction }),
    slowClose: options({ slowClose: delay, direction }),
    slice: options({ slice: someBytes, gap: delay.optional(), direction }),
    limit: options({ limit: byteSize, direction }),
  };
}

export function shaping(shape: Shape): TcpFault {
  const name = Object.keys(shape)[0] as string;
  return makeFault<TcpConnection>({
    name,
    body(ctx: TcpConnection) {
      if (ctx instanceof TcpConnection) return ctx.shape(shape);
      throw new InputError(`tcp.${name} needs a connection: give it to a proxy with the protocol tcp`);
    },
  });
}

function written(name: string, value: unknown, more: Options = {}): TcpFault {
  return shaping(validate(`tcp.${name}`, shapeForms()[name] as z.ZodType<Shape>, { [name]: value, ...more }));
}

/** Adds `time`, give or take `jitter`, in each direction. Bytes keep their order. */
export const latency = exactly(
  'tcp.latency',
  2,
  (time: string, more?: Options & { jitter?: string }): TcpFault => written('latency', time, more),
);

/** Bytes a second, for each connection. */
export const bandwidth = exactly(
  'tcp.bandwidth',
  2,
  (rate: Size, more?: Options): TcpFault => written('bandwidth', rate, more),
);

/** Nothing passes, and nothing is lost, for `duration` or as long as the fault is in force. */
export const stall = exactly(
  'tcp.stall',
  2,
  (duration: Duration = FOR_EVER, more?: Options): TcpFault => written('stall', duration, more),
);

/** Resets the connection `after` that long. With a direction, the time starts at the first bytes that go that way. */
export const reset = exactly(
  'tcp.reset',
  2,
  (after: Duration = 0, more?: Options): TcpFault => written('reset', after, more),
);

/** Passes a close on only after `time`. */
export const slowClose = exactly(
  'tcp.slowClose',
  2,
  (time: string, more?: Options): TcpFault => written('slowClose', time, more),
);

/** Sends pieces of at most `size`, with a `gap` between them. */
export const slice = exactly(
  'tcp.slice',
  2,
  (size: Size, more?: Options & { gap?: string }): TcpFault => written('slice', size, more),
);

/** Closes the connection once `size` bytes have passed. */
export const limit = exactly(
  'tcp.limit',
  2,
  (size: Size, more?: Options): TcpFault => written('limit', size, more),
);
