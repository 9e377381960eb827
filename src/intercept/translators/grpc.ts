import { unzipSync } from 'node:zlib';
import { loadProtos } from '../../grpc/protos.ts';
import { framer, sized } from '../framing.ts';
import type { Protocol } from '../translator.ts';

const PREFIX = 5;

/** The messages of a gRPC call. The type is the call's path, and the fields come from `.proto` files. */
export function grpc(protoFiles: readonly string[]): Protocol {
  const methods = protoFiles.length > 0 ? loadProtos(protoFiles) : undefined;
  const lengthOf = (start: Buffer): number | undefined =>
    start.length < PREFIX ? undefined : PREFIX + start.readUInt32BE(1);

  return ({ limit, call }) =>
    (direction, sink) => {
      const path = call?.path ?? '';
      const method = methods?.get(path);
      const type = direction === 'upstream' ? method?.resolvedRequestType : method?.resolvedResponseType;
      return {
        ...framer(sized(lengthOf, limit), sink, limit),
        decode(frame) {
          if (!type) return { type: path, fields: {} };
          const body = frame.subarray(PREFIX);
          const plain = frame[0] ? unzipSync(body, { maxOutputLength: limit }) : body;
          const fields = type.toObject(type.decode(plain), { longs: String, enums: String, defaults: true });
          return { type: path, fields };
        },
        // Any message may go uncompressed, whatever the call's encoding.
        encode(fields) {
          if (!type) throw new Error(`no .proto file describes ${path}`);
          const unknown = Object.keys(fields as object).find((name) => !type.fields[name]);
          if (unknown) throw new Error(`${type.name} has no field ${unknown}`);
          const body = type.encode(type.fromObject(fields as object)).finish();
          const prefix = Buffer.alloc(PREFIX);
          prefix.writeUInt32BE(body.length, 1);
          return Buffer.concat([prefix, body]);
        },
        payload: (frame) => [PREFIX, frame.length],
      };
    };
}
