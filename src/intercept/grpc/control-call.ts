import type { Control } from '../../grpc/control.ts';
import { StatusError, statusOf } from '../../grpc/status.ts';
import { type Field, firstValue } from './fields.ts';
import type { Reply } from './reply.ts';
import { DISCARD, type Sink } from './stream.ts';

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
  const attempt = (work: () => void): boolean => {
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
    if (bytes > MAX_MESSAGE + 5)
      throw new StatusError('RESOURCE_EXHAUSTED', 'the request is larger than 4 MiB');
    chunks.push(chunk);
    if (!end) return;
    const request = unframe(Buffer.concat(chunks), firstValue(fields, 'grpc-encoding'));
    reply.answer(statusOf('OK'), control.serve(firstValue(fields, ':path') ?? '', request));
  };
  if (!attempt(() => control.admit(firstValue(fields, 'authorization'), address))) return DISCARD;
  return {
    ...DISCARD,
    data(chunk, end, source) {
      source.credit(chunk.length);
      attempt(() => take(chunk, end));
    },
  };
}

function unframe(body: Buffer, encoding = 'identity'): Buffer {
  if (body.length < 5 || body.readUInt32BE(1) !== body.length - 5)
    throw new StatusError('INVALID_ARGUMENT', 'expected one request message');
  if (body[0] === 0) return body.subarray(5);
  try {
    return process
      .getBuiltinModule('node:zlib')
      .unzipSync(body.subarray(5), { maxOutputLength: MAX_MESSAGE });
  } catch {
    throw new StatusError(
      'INVALID_ARGUMENT',
      `the request is not gzip or deflate of up to 4 MiB, but ${encoding}`,
    );
  }
}
