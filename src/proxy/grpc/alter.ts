import { systemClock } from '../../core/clock.ts';
import { statusOf } from '../../input/grpc/status.ts';
import { type Field, field, firstValue, withField } from '../http2/fields.ts';
import { ErrorCode } from '../http2/frames.ts';
import { DISCARD, detached, NO_BYTES, type Sink } from '../http2/stream.ts';
import { AlteredCall } from './altered-call.ts';
import type { Armed } from './disruption.ts';
import { MessageEnds } from './framing.ts';
import type { Reply } from './reply.ts';

/** Opens the call on the upstream, and returns the way to it. Its replies go to `replies`. */
export type Forward = (fields: readonly Field[], end: boolean, replies: Sink) => Sink;

const SECONDS: Record<string, number> = { H: 3600, M: 60, S: 1, m: 1e-3, u: 1e-6, n: 1e-9 };

/** Carries a call that an alteration was chosen for. Returns the sink for what its client sends next. */
export function alter(
  armed: Armed,
  fields: readonly Field[],
  end: boolean,
  reply: Reply,
  forward: Forward,
): Sink {
  let upstream = DISCARD;
  const course = new AlteredCall(armed, () => {
    const { status, message } = armed.answer as NonNullable<Armed['answer']>;
    reply.answer(status, message);
    // The requests that were counted must reach the handler, also if they are still waiting for a connection.
    if (armed.alteration.counting === 'requests' && upstream.withdraw) upstream.withdraw();
    else upstream.reset(ErrorCode.cancel);
  });
  const arrived = systemClock.now();
  const { delay, after, afterMessages } = armed.alteration;
  const replies = steps(course, 'replies', () => reply);
  course.step('requests', 'start', () => {
    const held = delay && !after && !afterMessages;
    const passed = held ? shortenDeadline(fields, systemClock.now() - arrived) : fields;
    if (passed) upstream = forward(passed, end, replies);
    else
      reply.answer(
        statusOf('DEADLINE_EXCEEDED', 'the deadline passed during a delay that gremlins injected'),
      );
  });
  return steps(course, 'requests', () => upstream);
}

/** Cuts one direction at the ends of its messages, and has each step passed by the call's course. */
function steps(course: AlteredCall, direction: 'requests' | 'replies', next: () => Sink): Sink {
  const messages = new MessageEnds();
  let ended = false;
  return {
    headers(fields, end) {
      ended = end;
      course.step(direction, end ? 'end' : 'start', () => next().headers(fields, end));
    },
    data(given, end, source) {
      const chunk = detached(given);
      for (let at = 0; at < chunk.length; ) {
        const stop = messages.next(chunk, at);
        const part = chunk.subarray(at, stop);
        at += part.length;
        const drop = (): void => source.credit(part.length);
        course.step(direction, stop ? 'message' : 'part', () => next().data(part, false, source), drop);
      }
      ended = end;
      if (end) course.step(direction, 'end', () => next().data(NO_BYTES, true, source));
    },
    reset(code, lost) {
      const pass = (): void => next().reset(code, lost);
      // After its trailers, a server's reset only says that it has stopped reading.
      if (direction === 'replies' && ended) return course.step(direction, 'end', pass);
      course.close();
      pass();
    },
  };
}

/** The time that a call was held comes off its deadline. Undefined when none is left. */
function shortenDeadline(fields: readonly Field[], held: number): readonly Field[] | undefined {
  const [, amount, unit] = firstValue(fields, 'grpc-timeout')?.match(/^(\d{1,8})([HMSmun])$/) ?? [];
  if (!unit) return fields;
  const left = Number(amount) * (SECONDS[unit] as number) - held;
  if (left <= 0) return undefined;
  // The amount has at most eight digits.
  const fitting = ['m', 'S', 'M'].find((each) => left / (SECONDS[each] as number) < 1e8 - 1) ?? 'H';
  return withField(
    fields,
    field('grpc-timeout', `${Math.ceil(left / (SECONDS[fitting] as number))}${fitting}`),
  );
}
