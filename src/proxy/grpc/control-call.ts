import { StatusError, statusOf } from '../../input/grpc/status.ts';
import { type Field, firstValue } from '../http2/fields.ts';
import { DISCARD, type Sink } from '../http2/stream.ts';
import type { Control } from './control.ts';
import { frameLength, messageIn, PREFIX } from './framing.ts';
import type { Reply } from './reply.ts';

/** As in gRPC's own servers. */
const MAX_MESSAGE = 4 * 2 ** 20;

/** Answers a call to the control service. Nothing is read from a caller that is not admitted. */
export function serveControl(
  control: Control,
  fields: readonly Field[],
  address: string,
  reply: Reply,
): Sink {
  const chunks: Buffer[] = [];
  let bytes = 0;
  const answering = (work: () => void): boolean => {
    try {
      work();
      return true;
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      reply.answer(statusOf(error.status, error.message));
      return false;
    }
  };
  const take = (chunk: Buffer, end: boolean): void => {
    bytes += chunk.length;
    if (bytes > MAX_MESSAGE + PREFIX)
      throw new StatusError('RESOURCE_EXHAUSTED', 'the request is larger than 4 MiB');
    chunks.push(chunk);
    if (!end) return;
    const request = unframe(Buffer.concat(chunks), firstValue(fields, 'grpc-encoding'));
    reply.answer(statusOf('OK'), control.serve(firstValue(fields, ':path') ?? '', request));
  };
  if (!answering(() => control.admit(firstValue(fields, 'authorization'), address))) return DISCARD;
  return {
    ...DISCARD,
    data(chunk, end, source) {
      source.credit(chunk.length);
      answering(() => take(chunk, end));
    },
  };
}

function unframe(body: Buffer, encoding = 'identity'): Buffer {
  if (frameLength(body) !== body.length)
    throw new StatusError('INVALID_ARGUMENT', 'expected one request message');

  try {
    return messageIn(body, MAX_MESSAGE);
  } catch {
    throw new StatusError(
      'INVALID_ARGUMENT',
      `the request is not gzip or deflate of up to 4 MiB, but ${encoding}`,
    );
  }
}
